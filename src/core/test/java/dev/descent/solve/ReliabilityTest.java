package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.function.Function;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** Standard problems, and variables in awkward units. */
class ReliabilityTest {
  private static final String METHODS = "dev.descent.solve.FailureContract#methods";

  // SciPy 1.18.1's evaluations, from benchmarks/peers/solve_mgh.py. It never reaches those with 0.
  private static final int[] SCIPY_BFGS = {
    38, 8, 171, 25, 16, 46, 34, 28, 44, 105, 30, 189, 119, 19, 42, 52
  };
  private static final int[] SCIPY_LBFGS = {
    44, 18, 0, 25, 15, 0, 32, 38, 46, 104, 14, 48, 68, 19, 222, 24
  };
  private static final int[] SCIPY_NEWTON = {
    25, 7, 104, 1010, 8, 9, 9, 17, 19, 43, 10, 23, 43, 15, 3, 6
  };

  static Stream<Arguments> peers() {
    Function<Mgh, Solver> bfgs = _ -> Solver.bfgs();
    Function<Mgh, Solver> lbfgs = _ -> Solver.lbfgs();
    Function<Mgh, Solver> newton = problem -> Solver.newton(problem::hessian);
    return Stream.of(
        arguments("BFGS", bfgs, SCIPY_BFGS),
        arguments("L-BFGS", lbfgs, SCIPY_LBFGS),
        arguments("Newton", newton, SCIPY_NEWTON));
  }

  @ParameterizedTest
  @MethodSource(METHODS)
  void defaultsSolveEveryStandardProblem(Solver solver) {
    for (Mgh problem : Mgh.ALL) {
      Result result = solver.minimize(problem, problem.start());
      assertThat(result.converged()).as("%s: %s", problem, result).isTrue();
      assertThat(problem.isReachedBy(result.value())).as("%s: %s", problem, result).isTrue();
    }
  }

  @ParameterizedTest(name = "{0}")
  @MethodSource("peers")
  void needsNoMoreEvaluationsThanSciPy(String name, Function<Mgh, Solver> solver, int[] scipy) {
    int ours = 0;
    int theirs = 0;
    for (int i = 0; i < scipy.length; i++) {
      Mgh problem = Mgh.ALL.get(i);
      Callback untilReached = iteration -> !problem.isReachedBy(iteration.value());
      Result result =
          solver.apply(problem).withCallback(untilReached).minimize(problem, problem.start());
      ours += scipy[i] > 0 ? result.evaluations() : 0;
      theirs += scipy[i];
    }
    assertThat(ours).as(name).isLessThanOrEqualTo(theirs);
  }

  @ParameterizedTest
  @MethodSource(METHODS)
  void fitsADecayWhoseParametersDifferByFourteenOrders(Solver solver) {
    Objective squares =
        (b, gradient) -> {
          double sum = 0;
          for (double t = 0; t < 1e9; t += 1e8) {
            double decay = Math.exp(-b[1] * t);
            double error = b[0] * decay - 4e5 * Math.exp(-3e-9 * t);
            sum += error * error;
            gradient[0] += 2 * error * decay;
            gradient[1] -= 2 * error * b[0] * t * decay;
          }
          return sum;
        };
    Result result = solver.minimize(squares, new double[] {1e5, 1e-9});
    assertThat(result.x()[0]).isCloseTo(4e5, within(1e-2));
    assertThat(result.x()[1]).isCloseTo(3e-9, within(1e-16));
    assertThat(result.converged()).isTrue();
  }

  @ParameterizedTest
  @MethodSource(METHODS)
  void variablesThatStartTinyByAccidentCostLittle(Solver solver) {
    Objective bowl =
        (x, gradient) -> {
          double sum = 0;
          for (int i = 0; i < x.length; i++) {
            sum += (i + 1) * (x[i] - 1) * (x[i] - 1);
            gradient[i] = 2 * (i + 1) * (x[i] - 1);
          }
          return sum;
        };
    SplittableRandom random = new SplittableRandom(1);
    Result result =
        solver.minimize(bowl, Mgh.series(30, i -> i == 0 ? 1 : 1e-9 * random.nextGaussian()));
    assertThat(result.value()).isLessThan(1e-16);
    assertThat(result.iterations()).isLessThan(80);
  }

  @ParameterizedTest
  @MethodSource(METHODS)
  void aLargeConstantInTheValueDoesNotStopItEarly(Solver solver) {
    Objective lifted = (x, gradient) -> 1e10 + Mgh.ROSENBROCK.evaluate(x, gradient);
    assertThat(solver.minimize(lifted, Mgh.ROSENBROCK.start()).x())
        .containsExactly(new double[] {1, 1}, within(1e-4));
  }

  @ParameterizedTest
  @MethodSource(METHODS)
  void everyEndlessValleyIsUnbounded(Solver solver) {
    SplittableRandom random = new SplittableRandom(2);
    for (int i = 0; i < 50; i++) {
      Objective valley =
          FailureContract.endlessValley(random.nextDouble(2 * Math.PI), i % 2 == 0 ? 1 : 100);
      Result result = solver.minimize(valley, random.doubles(2, -3, 3).toArray());
      assertThat(result.status()).as("%s", result).isEqualTo(Status.UNBOUNDED);
    }
  }

  @ParameterizedTest
  @MethodSource(METHODS)
  void aValleyWithAFarEndIsNotUnbounded(Solver solver) {
    Objective valley =
        (x, gradient) -> {
          double along = x[0] + x[1];
          double across = x[0] - x[1];
          gradient[0] = along / 1e7 - 1 + 2 * across;
          gradient[1] = along / 1e7 - 1 - 2 * across;
          return along * along / 2e7 - along + across * across;
        };
    Result result = solver.minimize(valley, new double[] {1, 3});
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThat(result.value()).isCloseTo(-5e6, within(1e-3));
  }

  @ParameterizedTest
  @MethodSource(METHODS)
  void aValueThatNeverChangesIsNotConvergenceOnASlope(Solver solver) {
    Objective forgetful = (x, gradient) -> 0 * Mgh.ROSENBROCK.evaluate(x, gradient);
    Result result = solver.minimize(forgetful, Mgh.ROSENBROCK.start());
    assertThat(result.converged() && result.gradientNorm() > 1e-4).as("%s", result).isFalse();
    Solver timid = solver.withFixedStep(1e-20).withMaxIterations(100);
    assertThat(timid.minimize(Mgh.ROSENBROCK, Mgh.ROSENBROCK.start()).status())
        .isEqualTo(Status.ITERATION_LIMIT);
  }

  @ParameterizedTest
  @MethodSource(METHODS)
  void shortFixedStepsCrossAConcaveStretch(Solver solver) {
    Objective cosine =
        (x, gradient) -> {
          gradient[0] = -Math.sin(x[0]);
          return Math.cos(x[0]);
        };
    Result result = solver.withFixedStep(0.1).minimize(cosine, new double[] {0.1});
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThat(result.value()).isCloseTo(-1, within(1e-9));
  }

  @ParameterizedTest
  @MethodSource(METHODS)
  void theUnitsOfTheVariablesChangeNeitherTheResultNorTheCostMuch(Solver solver) {
    SplittableRandom random = new SplittableRandom(4);
    Quadratic quadratic = new Quadratic(6);
    int plain = solver.minimize(quadratic, new double[6]).evaluations();
    for (int run = 0; run < 10; run++) {
      double[] units = Mgh.series(6, _ -> Math.pow(10, random.nextDouble(-12, 12)));
      Objective scaled =
          (x, gradient) -> {
            double value = quadratic.evaluate(Mgh.series(6, i -> x[i] / units[i]), gradient);
            Arrays.setAll(gradient, i -> gradient[i] / units[i]);
            return value;
          };
      Result result = solver.minimize(scaled, new double[6]);
      assertThat(result.converged()).as("%s", result).isTrue();
      assertThat(result.value()).isCloseTo(1, within(1e-12));
      assertThat(result.evaluations()).isLessThan(5 * plain + 100);
    }
  }

  @ParameterizedTest
  @MethodSource(METHODS)
  void aSumOfSquaresFromAHugeStartIsNeverUnbounded(Solver solver) {
    Objective squares =
        (x, gradient) -> {
          double far = 1e-15 * x[0] - 1e20;
          gradient[0] = 2e-15 * far;
          gradient[1] = 2 * (x[1] - 1);
          return far * far + (x[1] - 1) * (x[1] - 1);
        };
    assertThat(solver.minimize(squares, new double[2]).status()).isNotEqualTo(Status.UNBOUNDED);
  }

  @ParameterizedTest
  @MethodSource(METHODS)
  void aSingularMinimumOfZeroEndsTheRunSoonAfterItArrives(Solver solver) {
    Objective quartic =
        (x, gradient) -> {
          double sum = x[0] + x[1];
          gradient[0] = 4 * sum * sum * sum + 2 * (x[0] - x[1]);
          gradient[1] = 4 * sum * sum * sum - 2 * (x[0] - x[1]);
          return sum * sum * sum * sum + (x[0] - x[1]) * (x[0] - x[1]);
        };
    double[] start = {1, 2};
    Result arrival = solver.withCallback(step -> step.value() > 1e-10).minimize(quartic, start);
    Result result = solver.minimize(quartic, start);
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThat(result.evaluations()).isLessThan(2 * arrival.evaluations());
  }

  @ParameterizedTest
  @MethodSource(METHODS)
  void aSecondRunFromTheResultConvergesToo(Solver solver) {
    for (Mgh problem : Mgh.ALL) {
      Result again = solver.minimize(problem, solver.minimize(problem, problem.start()).x());
      assertThat(again.converged()).as("%s: %s", problem, again).isTrue();
    }
  }

  @ParameterizedTest
  @MethodSource(METHODS)
  void aMinimumOfZeroByCancellationConverges(Solver solver) {
    for (double constant : new double[] {1, 1e8}) {
      Objective shifted =
          (x, gradient) -> (constant + Mgh.ROSENBROCK.evaluate(x, gradient)) - constant;
      Result result = solver.minimize(shifted, Mgh.ROSENBROCK.start());
      assertThat(result.converged()).as("%s", result).isTrue();
      assertThat(result.x()).containsExactly(new double[] {1, 1}, within(1e-3));
    }
  }

  @Test
  void rosenbrockTakesTheTextbookNumberOfIterations() {
    Mgh problem = Mgh.ROSENBROCK;
    assertThat(Solver.newton().minimize(problem, problem.start()).iterations()).isBetween(18, 25);
    assertThat(Solver.bfgs().minimize(problem, problem.start()).iterations()).isBetween(28, 42);
    assertThat(Solver.lbfgs().minimize(problem, problem.start()).iterations()).isBetween(28, 42);
  }
}
