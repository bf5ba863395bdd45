package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.function.DoubleUnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Inputs that break other libraries' solvers, in float64. It runs on arrays and on each device. */
public abstract class FailureContract {
  private static final Objective COSINES =
      (x, gradient) -> {
        double sum = 0;
        for (int i = 0; i < x.length; i++) {
          sum += Math.cos(x[i]);
          gradient[i] = -Math.sin(x[i]);
        }
        return sum;
      };

  private static final Hessian COSINES_HESSIAN =
      (x, matrix) -> {
        for (int i = 0; i < x.length; i++) {
          matrix[i * x.length + i] = -Math.cos(x[i]);
        }
      };

  static List<Solver> methods() {
    return List.of(Solver.newton(), Solver.dfp(), Solver.bfgs(), Solver.lbfgs(), Solver.newtonCg());
  }

  abstract Result minimize(Solver solver, Objective objective, double... start);

  abstract Solver newton(Hessian hessian);

  abstract Solver newtonCg(HessianProduct product);

  @ParameterizedTest
  @MethodSource("methods")
  void aStartThatIsNotFiniteIsReported(Solver solver) {
    for (double bad :
        new double[] {Double.NaN, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY}) {
      for (Objective objective : List.of(scalar(_ -> bad, _ -> 1), scalar(_ -> 1, _ -> bad))) {
        Result result = minimize(solver, objective, 2);
        assertThat(result.status()).isEqualTo(Status.NOT_FINITE);
        assertThat(result.converged()).isFalse();
        assertThat(result.x()).containsExactly(2);
        assertThat(result.evaluations()).isEqualTo(1);
      }
    }
  }

  @ParameterizedTest
  @MethodSource("methods")
  void aStartAtTheMinimumConvergesInNoIterations(Solver solver) {
    Result result = minimize(solver, scalar(x -> x * x, x -> 2 * x), 0);
    assertThat(result.converged()).isTrue();
    assertThat(result.iterations()).isZero();
  }

  @ParameterizedTest
  @MethodSource("methods")
  void anEvaluationCapLeavesTheLastAcceptedPointWithItsOwnValue(Solver solver) {
    for (int cap = 1; cap <= 20; cap++) {
      List<double[]> path = new ArrayList<>(List.of(Mgh.ROSENBROCK.start()));
      Solver capped = solver.withMaxEvaluations(cap).withCallback(step -> path.add(step.x()));
      Result result = minimize(capped, Mgh.ROSENBROCK, path.getFirst());
      assertThat(result.status()).isEqualTo(Status.EVALUATION_LIMIT);
      assertThat(result.evaluations()).isEqualTo(cap);
      assertThat(result.x()).isEqualTo(path.getLast());
      assertThat(result.value()).isEqualTo(Mgh.ROSENBROCK.evaluate(result.x(), new double[2]));
    }
  }

  @Test
  void newtonDescendsWhereTheCurvatureIsNegative() {
    Result result = minimize(newton(COSINES_HESSIAN), COSINES, 0.1);
    assertThat(result.value()).isCloseTo(-1, within(1e-14));
    assertThat(result.converged()).isTrue();
  }

  @Test
  void newtonLeavesAMaximum() {
    for (Solver solver : List.of(newton(COSINES_HESSIAN), Solver.newton())) {
      assertThat(minimize(solver, COSINES, 0, 0).value()).isCloseTo(-2, within(1e-14));
    }
  }

  @Test
  void newtonLeavesASaddleThatItsStepsLeadTo() {
    assertThat(minimize(newton(COSINES_HESSIAN), COSINES, 0, 3).value())
        .isCloseTo(-2, within(1e-14));
  }

  @Test
  void newtonSolvesAQuadraticInOneStep() {
    Quadratic quadratic = new Quadratic(70);
    Solver solver = newton(quadratic::hessian).withGradientTolerance(1e-9);
    Result result = minimize(solver, quadratic, new double[70]);
    assertThat(result.x()).containsExactly(quadratic.minimum(), within(1e-11));
    assertThat(result.iterations()).isEqualTo(1);
    assertThat(result.evaluations()).isEqualTo(2);
  }

  @Test
  void aFixedStepMovesByItsShareOfTheNewtonStep() {
    Quadratic quadratic = new Quadratic(3);
    Solver solver = newton(quadratic::hessian).withFixedStep(0.25).withMaxIterations(2);
    double[] expected = Mgh.series(3, i -> (1 - 0.75 * 0.75) * quadratic.minimum()[i]);
    assertThat(minimize(solver, quadratic, 0, 0, 0).x()).containsExactly(expected, within(1e-14));
  }

  @Test
  void fixedStepsThatDivergeLeaveTheLowestPoint() {
    Objective cone = scalar(x -> Math.hypot(1, x), x -> x / Math.hypot(1, x));
    Solver solver = newton((x, matrix) -> matrix[0] = Math.pow(Math.hypot(1, x[0]), -3));
    Result result = minimize(solver.withFixedStep(1).withMaxIterations(3), cone, 2);
    assertThat(result.converged()).isFalse();
    assertThat(result.x()).containsExactly(2);
    assertThat(result.value()).isEqualTo(Math.hypot(1, 2));
  }

  @Test
  void newtonCgUsesTheGivenProducts() {
    Quadratic quadratic = new Quadratic(40);
    Result result = minimize(newtonCg(quadratic::product), quadratic, new double[40]);
    assertThat(result.x()).containsExactly(quadratic.minimum(), within(1e-8));
    assertThat(result.evaluations()).isLessThan(20);
  }

  @Test
  void aHessianOfNansFallsBackOnTheGradient() {
    Solver solver = newton((_, matrix) -> matrix[0] = Double.NaN);
    assertThat(minimize(solver, COSINES, 2).value()).isCloseTo(-1, within(1e-12));
  }

  @ParameterizedTest
  @MethodSource("methods")
  void aTrialThatLandsOnNanIsShortened(Solver solver) {
    assertReaches(minimize(solver, scalar(x -> x - Math.log(x), x -> 1 - 1 / x), 3), 1);
  }

  @ParameterizedTest
  @MethodSource("methods")
  void aTrialThatLandsOnInfinityIsShortened(Solver solver) {
    Objective barrier =
        scalar(x -> x > 0 ? x + 1 / x : Double.POSITIVE_INFINITY, x -> 1 - 1 / (x * x));
    assertReaches(minimize(solver, barrier, 1_500), 1);
  }

  @ParameterizedTest
  @MethodSource("methods")
  void theScaleOfTheObjectiveDoesNotMatter(Solver solver) {
    for (double scale : new double[] {1e-12, 1e12}) {
      assertReaches(minimize(solver, scaledRosenbrock(scale, scale), -1.2, 1), 1, 1);
    }
  }

  @ParameterizedTest
  @MethodSource("methods")
  void aHugeFirstGradientDoesNotStopItEarly(Solver solver) {
    assertReaches(minimize(solver, scalar(Math::cosh, Math::sinh), 40), 0);
  }

  @ParameterizedTest
  @MethodSource("methods")
  void aGradientOfTheWrongSignNamesTheLineSearch(Solver solver) {
    Result result = minimize(solver, scaledRosenbrock(1, -1), -1.2, 1);
    assertThat(result.status()).isEqualTo(Status.LINE_SEARCH_FAILED);
    assertThat(result.x()).containsExactly(-1.2, 1);
  }

  @ParameterizedTest
  @MethodSource("methods")
  void aNoisyValueNamesTheLineSearch(Solver solver) {
    SplittableRandom random = new SplittableRandom(7);
    Objective noisy =
        (x, gradient) -> Mgh.ROSENBROCK.evaluate(x, gradient) + 0.01 * random.nextGaussian();
    List<Double> values = new ArrayList<>();
    Result result = minimize(solver.withCallback(step -> values.add(step.value())), noisy, -1.2, 1);
    assertThat(result.status()).isEqualTo(Status.LINE_SEARCH_FAILED);
    assertThat(values.reversed()).isSorted().startsWith(result.value());
    assertThat(Mgh.ROSENBROCK.evaluate(result.x(), new double[2])).isLessThan(5);
  }

  @ParameterizedTest
  @MethodSource("methods")
  void anObjectiveThatIsUnboundedBelowSaysSo(Solver solver) {
    Objective trough =
        (x, gradient) -> {
          gradient[0] = 1;
          gradient[1] = 2 * x[1];
          return x[0] + x[1] * x[1];
        };
    List<Result> results =
        List.of(
            minimize(solver, scalar(x -> x, _ -> 1), 0),
            minimize(solver, scalar(x -> -x * x, x -> -2 * x), 1),
            minimize(solver, scalar(x -> -Math.exp(x), x -> -Math.exp(x)), 1),
            minimize(solver, scalar(x -> -Math.log(x), x -> -1 / x), 1),
            minimize(solver, trough, 1, 1));
    assertThat(results).extracting(Result::status).containsOnly(Status.UNBOUNDED);
    assertThat(results).allMatch(result -> Double.isFinite(result.value()));
  }

  @ParameterizedTest
  @MethodSource("methods")
  void anEndlessValleyAtAnAngleIsUnbounded(Solver solver) {
    for (double angle : new double[] {Math.PI / 4, 2, 5.5}) {
      Result result = minimize(solver, endlessValley(angle, 1), 1, 3);
      assertThat(result.status()).as("%s", result).isEqualTo(Status.UNBOUNDED);
    }
  }

  @ParameterizedTest
  @MethodSource("methods")
  void aLogisticFitOnTimestampsIsSolved(Solver solver) {
    double[] y = {0, 0, 0, 1, 0, 1, 0, 1, 1, 1};
    Objective logistic =
        (b, gradient) -> {
          double sum = 0;
          for (int i = 0; i < y.length; i++) {
            double t = 1.7e9 + 86_400 * i;
            double z = b[0] + b[1] * t;
            sum += Math.max(z, 0) + Math.log1p(Math.exp(-Math.abs(z))) - y[i] * z;
            gradient[0] += 1 / (1 + Math.exp(-z)) - y[i];
            gradient[1] += (1 / (1 + Math.exp(-z)) - y[i]) * t;
          }
          return sum;
        };
    assertFinds(minimize(solver, logistic, 0, 0), 4.335111);
  }

  @ParameterizedTest
  @MethodSource("methods")
  void aPoissonFitOnALargeColumnIsSolved(Solver solver) {
    double[] t = {4e3, 2e4, 7.5e4, 1.6e5, 3.9e5, 8.4e5, 1.7e6, 3.6e6};
    double[] y = {1, 3, 11, 25, 52, 118, 210, 395};
    Objective poisson =
        (b, gradient) -> {
          double sum = 0;
          for (int i = 0; i < y.length; i++) {
            double z = b[0] + b[1] * t[i];
            sum += Math.exp(z) - y[i] * z;
            gradient[0] += Math.exp(z) - y[i];
            gradient[1] += (Math.exp(z) - y[i]) * t[i];
          }
          return sum;
        };
    assertFinds(minimize(solver, poisson, 0, 0), -3424.720968);
  }

  @ParameterizedTest
  @MethodSource("methods")
  void curvatureFromAFarStartDoesNotHideAVariable(Solver solver) {
    Objective coshes =
        (x, gradient) -> {
          gradient[0] = Math.sinh(x[0]);
          gradient[1] = Math.sinh(x[1] - 1);
          return Math.cosh(x[0]) + Math.cosh(x[1] - 1);
        };
    assertFinds(minimize(solver, coshes, 100, -3), 2);
  }

  @ParameterizedTest
  @MethodSource("methods")
  void theFarEndOfACurvedValleyIsNotConvergence(Solver solver) {
    Result result = minimize(solver.withMaxEvaluations(400), Mgh.ROSENBROCK, -1e8, 1e8);
    assertThat(result.converged() && result.value() > 1e-10).as("%s", result).isFalse();
  }

  @ParameterizedTest
  @MethodSource("methods")
  void aGradientThatIsLeftAtZeroIsNamed(Solver solver) {
    Result result = minimize(solver, scaledRosenbrock(1, 0), -1.2, 1);
    assertThat(result.status()).isEqualTo(Status.ZERO_GRADIENT);
    assertThat(result.converged()).isFalse();
    assertThat(minimize(solver, scalar(_ -> 7, _ -> 0), 1).converged()).isTrue();
  }

  @ParameterizedTest
  @MethodSource("methods")
  void oneForgottenDerivativeIsNotConvergence(Solver solver) {
    Objective forgetful =
        (x, gradient) -> {
          gradient[0] = Math.sinh(x[0] - 1);
          return Math.cosh(x[0] - 1) + (x[1] - 2) * (x[1] - 2);
        };
    assertThat(minimize(solver, forgetful, 0, 0).status()).isEqualTo(Status.LINE_SEARCH_FAILED);
  }

  @Test
  void boundsAreNeverCrossedAndAMinimumOnThemIsConverged() {
    double[] lower = {-2, 0.1, 0.3};
    double[] upper = {0.5, Double.POSITIVE_INFINITY, 0.3};
    Objective guarded =
        (x, gradient) -> {
          for (int i = 0; i < 3; i++) {
            assertThat(x[i]).isBetween(lower[i], upper[i]);
          }
          gradient[2] = 1;
          double[] slopes = new double[2];
          double value = Mgh.ROSENBROCK.evaluate(new double[] {x[0], x[1]}, slopes);
          System.arraycopy(slopes, 0, gradient, 0, 2);
          return value + x[2];
        };
    Result result = minimize(Solver.lbfgs().withBounds(lower, upper), guarded, 7, 1, 0);
    assertReaches(result, 0.5, 0.25, 0.3);
    assertThat(result.x()[0]).isEqualTo(0.5);
    assertThat(result.gradientNorm()).isLessThan(1e-5);
  }

  @Test
  void anL1PenaltyGivesTheSoftThresholdWithExactZeros() {
    double[] center = {3, -0.5, 0.2, -4, 0.7, 2};
    Objective bowl =
        (x, gradient) -> {
          double sum = 0;
          for (int i = 0; i < x.length; i++) {
            gradient[i] = x[i] - center[i];
            sum += gradient[i] * gradient[i] / 2;
          }
          return sum;
        };
    double[] lower = {-9, -9, -9, -9, -9, -9};
    double[] upper = {9, 9, 9, 9, 9, 0.25};
    Solver solver = Solver.lbfgs().withL1(new double[] {1, 1, 1, 1, 0, 1}).withBounds(lower, upper);
    Result result = minimize(solver, bowl, -1, 1, -1, 1, -1, -1);
    assertReaches(result, 2, 0, 0, -3, 0.7, 0.25);
    assertThat(result.x()[1]).isZero();
    assertThat(result.x()[2]).isZero();
    assertThat(result.value())
        .isCloseTo(bowl.evaluate(result.x(), new double[6]) + 5.25, within(1e-6));
  }

  /** Column 1 is 2 plus a tiny spread, column 0 is the intercept, and the others have a penalty. */
  @Test
  void aNearlyConstantColumnAmongManyPenalizedOnesIsFitted() {
    int n = 401;
    Objective squares =
        (x, gradient) -> {
          double level = x[0] + 2 * x[1] - 1;
          double sum = level * level;
          for (int j = 1; j < n; j++) {
            double spread = j == 1 ? 1e-6 : 1;
            double error = spread * x[j] - 1;
            sum += error * error;
            gradient[j] = 2 * error * spread;
          }
          gradient[0] = 2 * level;
          gradient[1] += 4 * level;
          return sum;
        };
    Solver solver = Solver.lbfgs().withL1(Mgh.series(n, j -> j < 2 ? 0 : 1));
    assertFinds(minimize(solver, squares, new double[n]), 0.75 * (n - 2));
  }

  private static void assertFinds(Result result, double minimum) {
    assertThat(result.value()).as("%s", result).isCloseTo(minimum, within(1e-6));
    assertThat(result.converged()).as("%s", result).isTrue();
  }

  /** Falls at a steady rate along a floor that misses the origin. */
  static Objective endlessValley(double angle, double steepness) {
    double cos = StrictMath.cos(angle);
    double sin = StrictMath.sin(angle);
    return (x, gradient) -> {
      double across = cos * x[1] - sin * x[0] - 2;
      gradient[0] = cos - 2 * steepness * across * sin;
      gradient[1] = sin + 2 * steepness * across * cos;
      return cos * x[0] + sin * x[1] + steepness * across * across;
    };
  }

  private static void assertReaches(Result result, double... expected) {
    assertThat(result.x()).as("%s", result).containsExactly(expected, within(1e-7));
    assertThat(result.converged()).as("%s", result).isTrue();
  }

  private static Objective scalar(DoubleUnaryOperator value, DoubleUnaryOperator slope) {
    return (x, gradient) -> {
      gradient[0] = slope.applyAsDouble(x[0]);
      return value.applyAsDouble(x[0]);
    };
  }

  private static Objective scaledRosenbrock(double valueScale, double gradientScale) {
    return (x, gradient) -> {
      double value = Mgh.ROSENBROCK.evaluate(x, gradient);
      gradient[0] *= gradientScale;
      gradient[1] *= gradientScale;
      return valueScale * value;
    };
  }
}
