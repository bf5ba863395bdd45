package dev.descent.solve;

import static java.lang.Double.NEGATIVE_INFINITY;
import static java.lang.Double.POSITIVE_INFINITY;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.function.IntPredicate;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** On raw columns, no run is wrong and converged, and nearly every run is solved. */
class RawFitTest {
  private static final int[] SIZES = {2, 3, 4, 6, 9};

  @ParameterizedTest
  @MethodSource("dev.descent.solve.FailureContract#methods")
  void everyMethodSolvesThem(Solver solver) {
    assertSolves(90, seed -> solves(solver, fit(seed, false)));
  }

  @Test
  void newtonSolvesThemWithTheExactHessian() {
    assertSolves(90, seed -> solves(Solver.newton(fit(seed, false)::hessian), fit(seed, false)));
  }

  /** Milliseconds since 1970 that span one second: the offset is 6e9 standard deviations. */
  @ParameterizedTest
  @MethodSource("dev.descent.solve.FailureContract#methods")
  void aTimestampWithAHugeOffsetIsResolved(Solver solver) {
    // Beside a constant column of 1.7e12, no variable needs new units.
    for (double constant : new double[] {1, 1.7e12}) {
      Objective raw = line(constant, i -> 1.7e12 + 25 * i);
      Result result = solver.minimize(raw, new double[2]);
      assertThat(result.converged()).as("%s", result).isTrue();
      assertThat(result.value()).isCloseTo(lineMinimum(), withinPercentage(0.01));
    }
  }

  @Test
  void aNumericGradientThatCannotResolveAnOffsetDoesNotConverge() {
    Objective raw = line(1, i -> 1.7e12 + 25 * i);
    Result result =
        Solver.lbfgs()
            .minimize(Objective.numeric(x -> raw.evaluate(x, new double[2])), new double[2]);
    assertThat(!result.converged() || result.value() < 1.001 * lineMinimum())
        .as("%s", result)
        .isTrue();
  }

  @Test
  void theRoundingOfAGradientAlongARedundantColumnIsNotTakenForAValley() {
    assertSolves(
        18,
        seed -> {
          RawFit fit = new RawFit(seed, 4, false, 1);
          Objective redundant =
              (x, gradient) -> {
                double[] merged = {x[0], x[1], x[2], x[3] + 0.3 * x[4]};
                double value = fit.evaluate(merged, gradient);
                gradient[4] = 0.3 * gradient[3];
                Arrays.setAll(gradient, j -> (float) gradient[j]);
                return value;
              };
          Result result = Solver.lbfgs().minimize(redundant, new double[5]);
          return fit.isSolved(result, result.value(), fit.minimum());
        });
  }

  /** The search for units changes its method after n = 32. */
  @ParameterizedTest
  @ValueSource(ints = {32, 33, 101})
  void manyColumnsAreSolved(int size) {
    assertSolves(size < 100 ? 6 : 2, seed -> solves(Solver.lbfgs(), new RawFit(seed, size, false)));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aShortHistoryDoesNotWeakenTheVerification(boolean fp32) {
    assertSolves(18, seed -> solves(Solver.lbfgs(3), new RawFit(seed, 12, fp32)));
  }

  @Test
  void theRoundingOfAValueFromLargeTermsIsNotTakenForANoisyGradient() {
    assertThat(solves(Solver.lbfgs(), new RawFit(100_155, 10, false))).isTrue();
  }

  /** The start stops giving units after n = 32, and they are tested at once after 409. */
  @ParameterizedTest
  @ValueSource(ints = {32, 33, 100, 400, 401, 409, 410, 1_000, 20_000})
  void aFewOffsetsAmongManyScalesAreSolved(int n) {
    SplittableRandom random = new SplittableRandom(n);
    double[] scale = Mgh.series(n, j -> j == 0 ? 0 : Math.pow(10, random.nextDouble(-6, 9)));
    double[] mean =
        Mgh.series(n, j -> j == 0 ? 1 : j > 5 ? 0 : scale[j] * Math.pow(10, random.nextDouble(6)));
    // The sum of squares of a linear fit whose centred columns are orthogonal. Its minimum is n.
    Objective squares =
        (x, gradient) -> {
          double level = IntStream.range(0, 6).mapToDouble(j -> mean[j] * x[j]).sum() - 1;
          double sum = n + level * level;
          for (int j = 0; j < n; j++) {
            double error = j == 0 ? 0 : scale[j] * x[j] - 1;
            sum += error * error;
            gradient[j] = 2 * (level * mean[j] + error * scale[j]);
          }
          return sum;
        };
    for (double[] start : List.of(new double[n], Mgh.series(n, j -> j == 0 ? 1 : 3 / scale[j]))) {
      Result result = Solver.lbfgs().minimize(squares, start);
      assertThat(result.converged()).as("%s", result).isTrue();
      assertThat(result.value()).isCloseTo(n, within(1e-7 * n));
    }
  }

  /** The other columns give no hint at the valley, and the verification starts out brief. */
  @ParameterizedTest
  @ValueSource(doubles = {0, 1e-3})
  void oneOffsetAmongManyStandardizedColumnsIsSolved(double penalty) {
    for (int seed = 0; seed < 60; seed++) {
      SplittableRandom random = new SplittableRandom(seed);
      int n = random.nextInt(33, 600);
      double[] scale = Mgh.series(n, _ -> Math.pow(10, random.nextDouble(-0.5, 0.5)));
      double mean = Math.pow(10, random.nextDouble(2.5, 12));
      scale[1] = mean / Math.pow(10, random.nextDouble(1, 9));
      Objective squares =
          (x, gradient) -> {
            double level = x[0] + mean * x[1] - 1;
            double sum = n + level * level;
            for (int j = 1; j < n; j++) {
              double error = scale[j] * x[j] - 1;
              sum += error * error;
              gradient[j] = 2 * error * scale[j];
            }
            gradient[0] = 2 * level;
            gradient[1] += 2 * level * mean;
            return sum;
          };
      double[] weights = Mgh.series(n, j -> j == 0 ? 0 : penalty * scale[j]);
      Solver solver = penalty == 0 ? Solver.lbfgs() : Solver.lbfgs().withL1(weights);
      Result result = solver.minimize(squares, new double[n]);
      assertThat(result.converged()).as("%s", result).isTrue();
      assertThat(result.value())
          .isCloseTo(n + (n - 1) * penalty * (1 - penalty / 4), within(1e-6 * n));
    }
  }

  /** Such a column, like a latitude across a town, has an ordinary curvature. */
  @ParameterizedTest
  @ValueSource(ints = {33, 80, 400, 401})
  void aColumnWithASmallMeanAndATinySpreadIsFitted(int n) {
    SplittableRandom random = new SplittableRandom(n);
    double[][] rows = new double[4 * n][];
    Arrays.setAll(rows, _ -> Mgh.series(n, j -> j == 0 ? 1 : random.nextGaussian()));
    double[] y = Mgh.series(rows.length, i -> rows[i][1] + random.nextGaussian());
    Objective squares =
        (x, gradient) -> {
          double sum = 0;
          for (int i = 0; i < rows.length; i++) {
            double error = -y[i];
            for (int j = 0; j < n; j++) {
              error += rows[i][j] * x[j];
            }
            sum += error * error;
            for (int j = 0; j < n; j++) {
              gradient[j] += 2 * error * rows[i][j];
            }
          }
          return sum;
        };
    double minimum = Solver.lbfgs().minimize(squares, new double[n]).value();
    for (double[] row : rows) {
      row[1] = 2 + 1e-7 * row[1];
    }
    Result result = Solver.lbfgs().minimize(squares, new double[n]);
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThat(result.value()).isCloseTo(minimum, withinPercentage(1e-4));
  }

  @Test
  void aLossInFp32ConvergesThroughArraysOfDoubles() {
    assertSolves(
        90, seed -> solves(seed % 2 == 0 ? Solver.lbfgs() : Solver.bfgs(), fit(seed, true)));
  }

  @Test
  void numericGradientsSolveThem() {
    assertSolves(
        54,
        seed -> {
          // Differences keep two thirds of the digits, so they resolve smaller offsets.
          RawFit fit = new RawFit(seed, SIZES[seed / 9 % SIZES.length], false, 4);
          Objective numeric = Objective.numeric(x -> fit.evaluate(x, new double[x.length]));
          Result result = Solver.lbfgs().minimize(numeric, fit.start());
          return fit.isSolved(result, result.x());
        });
  }

  @Test
  void signConstraintsGiveTheMinimumOfTheStandardizedFit() {
    assertSolves(
        90,
        seed -> {
          RawFit fit = fit(seed, false);
          int n = fit.start().length;
          double[] lower = Mgh.series(n, j -> j > 0 && (j + seed) % 4 < 2 ? 0 : NEGATIVE_INFINITY);
          double[] upper = Mgh.series(n, j -> j > 0 && (j + seed) % 4 == 2 ? 0 : POSITIVE_INFINITY);
          Solver solver = Solver.lbfgs().withBounds(lower, upper);
          Result reference = solver.minimize(fit.standardized(), new double[n]);
          Result result = solver.minimize(fit, new double[n]);
          return fit.isSolved(result, fit.exactValue(result.x()), reference.value());
        });
  }

  /** The Newton step pushes every variable that could leave its bound back against it. */
  @Test
  void variablesThatAStepHoldsOnTheirBoundsDoNotProveConvergence() {
    int seed = 2_000_147;
    RawFit fit = fit(seed, false);
    int n = fit.start().length;
    double[] lower = Mgh.series(n, j -> j > 0 && (j + seed) % 4 < 2 ? 0 : NEGATIVE_INFINITY);
    double[] upper = Mgh.series(n, j -> j > 0 && (j + seed) % 4 == 2 ? 0 : POSITIVE_INFINITY);
    Solver solver = Solver.lbfgs().withBounds(lower, upper);
    Result result = solver.minimize(fit, new double[n]);
    double minimum = solver.minimize(fit.standardized(), new double[n]).value();
    assertThat(result.converged() && result.value() > minimum + 1e-5).as("%s", result).isFalse();
  }

  @Test
  void anL1PenaltyGivesTheMinimumAndTheZerosOfTheStandardizedFit() {
    assertSolves(
        90,
        seed -> {
          RawFit fit = fit(seed, false);
          int n = fit.start().length;
          double[] slopes = new double[n];
          fit.standardized().evaluate(new double[n], slopes);
          double size = Arrays.stream(slopes).map(Math::abs).average().orElseThrow();
          SplittableRandom random = new SplittableRandom(seed);
          double[] weights = Mgh.series(n, j -> j == 0 ? 0 : random.nextDouble(size));
          Result reference =
              Solver.lbfgs().withL1(weights).minimize(fit.standardized(), new double[n]);
          double[] raw = Mgh.series(n, j -> weights[j] * fit.scale()[j]);
          Result result = Solver.lbfgs().withL1(raw).minimize(fit, fit.start());
          for (int j = 0; result.converged() && j < n; j++) {
            assertThat(result.x()[j] == 0).as("%s", fit).isEqualTo(reference.x()[j] == 0);
          }
          return fit.isSolved(result, result.value(), reference.value());
        });
  }

  private static Objective line(double constant, IntToDoubleFunction time) {
    return (b, gradient) -> {
      double sum = 0;
      for (int i = 0; i < 40; i++) {
        double t = time.applyAsDouble(i);
        double error = b[0] * constant + b[1] * t - (20 + 0.5 * i + Math.sin(i * i));
        sum += error * error;
        gradient[0] += 2 * error * constant;
        gradient[1] += 2 * error * t;
      }
      return sum;
    };
  }

  private static double lineMinimum() {
    return Solver.newton().minimize(line(1, i -> i), new double[2]).value();
  }

  private static RawFit fit(int seed, boolean fp32) {
    return new RawFit(seed, SIZES[seed / 9 % SIZES.length], fp32);
  }

  private static boolean solves(Solver solver, RawFit fit) {
    Result result = solver.minimize(fit, fit.start());
    return fit.isSolved(result, result.x());
  }

  private static void assertSolves(int runs, IntPredicate solves) {
    assertThat(IntStream.range(0, runs).filter(solves.negate()))
        .hasSizeLessThanOrEqualTo(runs / 50);
  }
}
