package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.within;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

class ArraySolverTest extends FailureContract {
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

  @Override
  Result minimize(Solver solver, Objective objective, double... start) {
    return solver.minimize(objective, start);
  }

  @Override
  Solver newton(Hessian hessian) {
    return Solver.newton(hessian);
  }

  @Override
  Solver newtonCg(HessianProduct product) {
    return Solver.newtonCg(product);
  }

  @Test
  void leavesTheStartAloneAndHandsOutCopies() {
    double[] start = {-1.2, 1};
    Result result = Solver.bfgs().minimize(Mgh.ROSENBROCK, start);
    result.x()[0] = 5;
    assertThat(start).containsExactly(-1.2, 1);
    assertThat(result.x()).containsExactly(new double[] {1, 1}, within(1e-9));
  }

  @Test
  void stopsAtTheLimitOnIterations() {
    for (int limit : new int[] {0, 3}) {
      assertThat(rosenbrock(Solver.bfgs().withMaxIterations(limit)))
          .extracting(Result::status, Result::iterations)
          .containsExactly(Status.ITERATION_LIMIT, limit);
    }
  }

  @Test
  void stopsAtTheFirstPointThatMeetsTheGradientTolerance() {
    List<Double> largest = new ArrayList<>();
    Callback record =
        step -> {
          double[] gradient = new double[2];
          Mgh.ROSENBROCK.evaluate(step.x(), gradient);
          return largest.add(Math.max(Math.abs(gradient[0]), Math.abs(gradient[1])));
        };
    Result result = rosenbrock(Solver.lbfgs().withGradientTolerance(1e-2).withCallback(record));
    assertThat(result.status()).isEqualTo(Status.STATIONARY);
    assertThat(largest.removeLast()).isLessThanOrEqualTo(1e-2);
    assertThat(largest).allMatch(size -> size > 1e-2);
  }

  @Test
  void saysWhetherRoundingMetOrMissedTheTolerance() {
    Quadratic quadratic = new Quadratic(9);
    Objective inexact =
        (x, gradient) -> {
          double value = quadratic.evaluate(x, gradient);
          gradient[0] += 1e-17; // No point has a gradient of exactly zero.
          return value;
        };
    Result zero = Solver.bfgs().withGradientTolerance(0).minimize(inexact, new double[9]);
    Result tight = Solver.bfgs().withGradientTolerance(1e-40).minimize(inexact, new double[9]);
    assertThat(zero.status()).isEqualTo(Status.PRECISION_LIMIT).matches(Status::converged);
    assertThat(zero.x()).containsExactly(quadratic.minimum(), within(1e-10));
    assertThat(tight.status()).isEqualTo(Status.TOLERANCE_TOO_TIGHT);
    assertThat(tight.converged()).isFalse();
  }

  @Test
  void theCallbackSeesEachIterationAndCanStopTheRun() {
    List<Iteration> seen = new ArrayList<>();
    Result result =
        rosenbrock(Solver.dfp().withCallback(step -> seen.add(step) && step.number() < 3));
    assertThat(result.status()).isEqualTo(Status.STOPPED);
    assertThat(seen).extracting(Iteration::number).containsExactly(1, 2, 3);
    assertThat(seen.getLast())
        .extracting(Iteration::value, Iteration::gradientNorm, Iteration::evaluations)
        .containsExactly(result.value(), result.gradientNorm(), result.evaluations());
    assertThatIllegalStateException().isThrownBy(seen.getFirst()::x);
  }

  @Test
  void aLongerHistorySavesEvaluations() {
    Quadratic quadratic = new Quadratic(30);
    assertThat(Solver.lbfgs(30).minimize(quadratic, new double[30]).evaluations())
        .isLessThan(Solver.lbfgs(1).minimize(quadratic, new double[30]).evaluations());
  }

  @ParameterizedTest
  @MethodSource("methods")
  void anIterationAllocatesNothingOfSizeN(Solver solver) {
    boolean dense = !solver.toString().matches("L-BFGS|Newton-CG");
    int n = dense ? 400 : 16_000;
    long[] allocated = new long[5];
    Objective quartic =
        (x, gradient) -> {
          double sum = 0;
          for (int i = 0; i < n; i++) {
            gradient[i] = 4 * x[i] * x[i] * x[i];
            sum += gradient[i] * x[i] / 4;
          }
          return sum;
        };
    Callback measure =
        step -> {
          allocated[step.number()] = THREADS.getCurrentThreadAllocatedBytes();
          return step.number() < 4;
        };
    Solver exact =
        solver.toString().equals("Newton") ? Solver.newton(ArraySolverTest::identity) : solver;
    exact.withCallback(measure).minimize(quartic, Mgh.series(n, i -> Math.cos(i)));
    assertThat(allocated[4] - allocated[3]).isPositive().isLessThan(8L * n);
  }

  @Test
  void aSmallSolveStartsNoThread() {
    long started = THREADS.getTotalStartedThreadCount();
    for (int i = 0; i < 50; i++) {
      rosenbrock(Solver.bfgs());
    }
    assertThat(THREADS.getTotalStartedThreadCount() - started).isLessThan(10);
  }

  @Test
  void refusesBadArgumentsByName() {
    Solver solver = Solver.bfgs();
    Map<String, ThrowingCallable> refusals =
        Map.of(
            "history", () -> Solver.lbfgs(0),
            "maxIterations", () -> solver.withMaxIterations(-1),
            "maxEvaluations", () -> solver.withMaxEvaluations(0),
            "gradientTolerance", () -> solver.withGradientTolerance(Double.NaN),
            "fixedStep", () -> solver.withFixedStep(0),
            "variables", () -> solver.minimize(Mgh.ROSENBROCK, new double[0]),
            "tensors", () -> rosenbrock(Solver.tensorNewton((_, _) -> {})),
            "BFGS needs", () -> solver.minimize(Mgh.ROSENBROCK, new double[1 << 20]),
            "Solver.lbfgs()", () -> Solver.newton().minimize(Mgh.ROSENBROCK, new double[1 << 20]));
    refusals.forEach(
        (words, call) ->
            assertThatIllegalArgumentException().isThrownBy(call).withMessageContaining(words));
  }

  @Test
  void refusesBadBoundsAndWeightsByName() {
    double[] zero = {0};
    double[] one = {1};
    Solver solver = Solver.lbfgs();
    Map<String, ThrowingCallable> refusals =
        Map.of(
            "lower[0] is 1.0", () -> solver.withBounds(one, zero),
            "upper[0] is NaN", () -> solver.withBounds(zero, new double[] {Double.NaN}),
            "upper has 2", () -> solver.withBounds(zero, new double[2]),
            "L1 weight 0", () -> solver.withL1(new double[] {-1}),
            "withBounds was given 1", () -> rosenbrock(solver.withBounds(zero, one)),
            "withL1 was given 1", () -> rosenbrock(solver.withL1(one)),
            "BFGS supports neither", () -> Solver.bfgs().withBounds(zero, one),
            "Newton-CG supports neither", () -> Solver.newtonCg().withL1(one),
            "withFixedStep", () -> solver.withL1(one).withFixedStep(1));
    refusals.forEach(
        (words, call) ->
            assertThatIllegalArgumentException().isThrownBy(call).withMessageContaining(words));
  }

  @Test
  void aStartOfNanNeverReachesAnObjectiveWithBounds() {
    Solver solver = Solver.lbfgs().withBounds(new double[2], new double[] {1, 1});
    assertThat(solver.minimize(Mgh.ROSENBROCK, new double[] {Double.NaN, 0}))
        .extracting(Result::status, Result::evaluations)
        .containsExactly(Status.NOT_FINITE, 0);
  }

  @Test
  void aRunThatEndsAtItsStartReportsTheL1Penalty() {
    Solver solver = Solver.lbfgs().withL1(new double[] {2, 3}).withMaxEvaluations(1);
    assertThat(solver.minimize(Mgh.ROSENBROCK, new double[] {1, 1}).value()).isEqualTo(5);
  }

  @Test
  void aNumericGradientStaysInBoundsAndCountsEveryCall() {
    int[] calls = {0};
    Objective numeric =
        Objective.numeric(
            x -> {
              calls[0]++;
              assertThat(x[0]).isBetween(-2.0, 0.5);
              return Mgh.ROSENBROCK.evaluate(x, new double[2]);
            });
    Solver solver = Solver.lbfgs().withBounds(new double[] {-2, -2}, new double[] {0.5, 2});
    Result result = solver.minimize(numeric, new double[] {-2, 2});
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThat(result.x()).containsExactly(new double[] {0.5, 0.25}, within(1e-7));
    assertThat(result.evaluations()).isEqualTo(calls[0]);
    for (int cap : new int[] {1, 3, 20}) {
      calls[0] = 0;
      Result capped = solver.withMaxEvaluations(cap).minimize(numeric, new double[2]);
      assertThat(capped.status()).isEqualTo(Status.EVALUATION_LIMIT);
      assertThat(calls[0]).isEqualTo(cap);
      assertThat(capped.value()).isEqualTo(Mgh.ROSENBROCK.evaluate(capped.x(), new double[2]));
    }
  }

  @Test
  void aNumericGradientIsAccurateInAnyUnits() {
    for (double unit : new double[] {1e-9, 1, 1e9}) {
      double[] gradient = new double[2];
      Objective.numeric(x -> Math.exp(x[0] / unit) + Math.exp(x[1] - 1e5))
          .evaluate(new double[] {0, 1e5}, gradient);
      assertThat(gradient[0] * unit).isCloseTo(1, within(1e-7));
      assertThat(gradient[1]).isCloseTo(1, within(1e-7));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {255, 256, 999, 1_000, 1_001})
  void newtonSolvesALargeQuadraticInOneIteration(int n) {
    Hessian hessian =
        (_, matrix) -> Arrays.setAll(matrix, k -> 1.0 / (1 + Math.abs(k / n - k % n)));
    Objective quadratic =
        (x, gradient) -> {
          double value = 0;
          for (int i = 0; i < n; i++) {
            for (int j = 0; j < n; j++) {
              gradient[i] += x[j] / (1 + Math.abs(i - j));
            }
            value += x[i] * (gradient[i] / 2 - 1);
            gradient[i] -= 1;
          }
          return value;
        };
    Result result = Solver.newton(hessian).minimize(quadratic, new double[n]);
    assertThat(result).extracting(Result::converged, Result::iterations).containsExactly(true, 1);
    assertThat(result.gradientNorm()).isLessThan(1e-11);
  }

  @Test
  void theGradientCheckPassesEveryRightGradient() {
    for (Mgh problem : Mgh.ALL) {
      double[] x = Arrays.stream(problem.start()).map(start -> start + 0.01).toArray();
      assertThat(GradientCheck.of(problem, x)).as("%s", problem).matches(GradientCheck::passed);
    }
    Objective steep =
        (x, gradient) -> {
          gradient[0] = 1 / x[0];
          return Math.log(x[0]);
        };
    assertThat(GradientCheck.of(steep, new double[] {1e-8}).passed()).isTrue();
  }

  @Test
  void theGradientCheckNamesAWrongElement() {
    Quadratic quadratic = new Quadratic(5);
    for (double factor : new double[] {1.001, 0, -1, Double.NaN}) {
      Objective wrong =
          (x, gradient) -> {
            double value = quadratic.evaluate(x, gradient);
            gradient[3] *= factor;
            return value;
          };
      assertThat(GradientCheck.of(wrong, new double[5]))
          .extracting(GradientCheck::passed, GradientCheck::index)
          .containsExactly(false, 3);
    }
  }

  @Test
  void theGradientCheckSeesAForgottenDerivativeBesideALargeValue() {
    for (double constant : new double[] {1e4, 1e6, 1e8}) {
      assertThat(GradientCheck.of((x, _) -> constant + x[0], new double[] {1}).passed()).isFalse();
    }
  }

  private static Result rosenbrock(Solver solver) {
    return solver.minimize(Mgh.ROSENBROCK, Mgh.ROSENBROCK.start());
  }

  private static void identity(double[] x, double[] rowMajor) {
    for (int i = 0; i < x.length; i++) {
      rowMajor[i * x.length + i] = 12;
    }
  }
}
