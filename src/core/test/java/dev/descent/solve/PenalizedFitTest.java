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

  /** The gradient cancels the penalty's slope, which at 0 is anything from -l1 to l1. */
  private static void assertOptimal(Result result, Objective objective, double l1) {
    assertThat(result.converged()).as("%s", result).isTrue();
    double[] x = result.x();
    double[] gradient = new double[x.length];
    objective.evaluate(x, gradient);
    double[] excess =
        Mgh.series(
            x.length, j -> Math.abs(gradient[j] + l1 * Math.signum(x[j])) - (x[j] == 0 ? l1 : 0));
    assertThat(Arrays.stream(excess).max().orElseThrow()).isLessThan(0.01 * Math.max(1, l1));
  }
}
