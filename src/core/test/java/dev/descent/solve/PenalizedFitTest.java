package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import java.util.Arrays;
import java.util.SplittableRandom;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Large penalized fits reach their minimum, in few evaluations. */
class PenalizedFitTest {
  /** These limits need a diagonal preconditioner from the first iteration on. */
  @ParameterizedTest
  @CsvSource({"0.3, 0, 280", "3, 0, 60", "0, 0.1, 200", "0, 10, 70"})
  void logisticRegressionOnWordCounts(double l1, double l2, int evaluations) {
    int n = 5_000;
    Objective loss = new WordCounts(n, 5).loss(l2);
    Solver solver = l1 == 0 ? Solver.lbfgs() : Solver.lbfgs().withL1(Mgh.series(n, _ -> l1));
    Result result = solver.minimize(loss, new double[n]);
    assertOptimal(result, loss, l1);
    assertThat(result.evaluations()).isLessThan(evaluations);
  }

  /** The search for a valley starts above 400 variables, which include the two dense columns. */
  @ParameterizedTest
  @CsvSource({
    "0.3, 0, false",
    "3, 0, false",
    "0, 0.1, false",
    "0, 10, false",
    "0, 1, true",
    "1, 1, true"
  })
  void aColumnWithATinySpreadGivesTheMinimumOfTheStandardizedFit(
      double l1, double l2, boolean nonnegative) {
    for (int n : new int[] {398, 399, 1_000}) {
      WordCounts words = new WordCounts(n, n);
      Solver solver = Solver.lbfgs();
      if (l1 > 0) {
        solver = solver.withL1(Mgh.series(n + 2, j -> j < n ? l1 : 0));
      }
      if (nonnegative) {
        double[] lower = Mgh.series(n + 2, j -> j < n ? 0 : Double.NEGATIVE_INFINITY);
        solver = solver.withBounds(lower, Mgh.series(n + 2, _ -> Double.POSITIVE_INFINITY));
      }
      double minimum = solver.minimize(words.lossWithColumn(l2, 0, 1), new double[n + 2]).value();
      for (double spread : new double[] {2e-4, 2e-7}) {
        Result result = solver.minimize(words.lossWithColumn(l2, 2, spread), new double[n + 2]);
        assertThat(result.converged()).as("%s", result).isTrue();
        assertThat(result.value()).as("n = %d", n).isCloseTo(minimum, withinPercentage(1e-4));
      }
    }
  }

  /** The column starts on its bound, so that its valley is open in one direction only. */
  @ParameterizedTest
  @ValueSource(ints = {100, 450})
  void aBoundedColumnWithATinySpreadGivesTheMinimumOfTheStandardizedFit(int n) {
    double[] lower = Mgh.series(n + 2, j -> j == n ? Double.NEGATIVE_INFINITY : 0);
    Solver solver =
        Solver.lbfgs().withBounds(lower, Mgh.series(n + 2, _ -> Double.POSITIVE_INFINITY));
    for (int seed = 16; seed < 20; seed++) {
      WordCounts words = new WordCounts(n, seed);
      double minimum = solver.minimize(words.lossWithColumn(1, 0, 1), new double[n + 2]).value();
      Result result = solver.minimize(words.lossWithColumn(1, 2, 2e-7), new double[n + 2]);
      assertThat(result.converged()).as("%s", result).isTrue();
      assertThat(result.value()).as("seed %d", seed).isCloseTo(minimum, withinPercentage(1e-4));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {100, 450})
  void aLossInFloatConvergesWithAWeakL1Penalty(int n) {
    Solver solver = Solver.lbfgs().withL1(Mgh.series(n, _ -> 1e-3));
    for (int seed = 0; seed < 4; seed++) {
      Objective loss = new WordCounts(n, seed).loss(1);
      Result result = solver.minimize((x, g) -> (float) loss.evaluate(x, g), new double[n]);
      assertOptimal(result, loss, 1e-3);
    }
  }

  /** Some of the limits fall within the verification, which holds more variables for a while. */
  @ParameterizedTest
  @ValueSource(ints = {398, 399})
  void theGradientNormIsRightAtEveryEvaluationLimit(int n) {
    Objective loss = new WordCounts(n, 1).lossWithColumn(1, 0, 1);
    double[] weights = Mgh.series(n + 2, j -> j < n ? 1 : 0);
    Solver solver = Solver.lbfgs().withL1(weights);
    int evaluations = solver.minimize(loss, new double[n + 2]).evaluations();
    for (int limit = 1; limit <= evaluations; limit++) {
      Result result = solver.withMaxEvaluations(limit).minimize(loss, new double[n + 2]);
      double squares = Arrays.stream(excess(result, loss, weights)).map(e -> e * e).sum();
      assertThat(result.gradientNorm())
          .as("%s", result)
          .isCloseTo(Math.sqrt(squares), withinPercentage(0.01));
    }
  }

  @ParameterizedTest
  @ValueSource(doubles = {10, 100})
  void aLassoWithMoreColumnsThanRowsKeepsTenPairs(double l1) {
    int n = 500;
    SplittableRandom random = new SplittableRandom(6);
    double[] scales = Mgh.series(n, _ -> Math.pow(10, random.nextDouble(-1, 1)));
    double[][] rows = new double[100][];
    Arrays.setAll(rows, _ -> Mgh.series(n, j -> scales[j] * random.nextGaussian()));
    Objective squares =
        (x, gradient) -> {
          double sum = 0;
          for (double[] row : rows) {
            double error = 0;
            for (int j = 0; j < n; j++) {
              error += row[j] * (x[j] - (j % 25 == 0 ? 1 : 0));
            }
            sum += error * error / 2;
            for (int j = 0; j < n; j++) {
              gradient[j] += error * row[j];
            }
          }
          return sum;
        };
    double[] weights = Mgh.series(n, _ -> l1);
    Result result = Solver.lbfgs().withL1(weights).minimize(squares, new double[n]);
    assertOptimal(result, squares, l1);
    assertThat(Solver.lbfgs(10).withL1(weights).minimize(squares, new double[n]).x())
        .isEqualTo(result.x());
  }

  private static void assertOptimal(Result result, Objective objective, double l1) {
    assertThat(result.converged()).as("%s", result).isTrue();
    double[] excess = excess(result, objective, Mgh.series(result.x().length, _ -> l1));
    assertThat(Arrays.stream(excess).max().orElseThrow()).isLessThan(0.01 * Math.max(1, l1));
  }

  /** Returns the gradient that the penalty's slope leaves. At 0 that slope is -l1 to l1. */
  private static double[] excess(Result result, Objective objective, double[] l1) {
    double[] x = result.x();
    double[] gradient = new double[x.length];
    objective.evaluate(x, gradient);
    return Mgh.series(
        x.length,
        j ->
            Math.max(
                0, Math.abs(gradient[j] + l1[j] * Math.signum(x[j])) - (x[j] == 0 ? l1[j] : 0)));
  }
}
