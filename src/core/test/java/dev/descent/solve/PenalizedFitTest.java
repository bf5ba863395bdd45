package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Arrays;
import java.util.SplittableRandom;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Large penalized fits reach their minimum, in few evaluations. */
class PenalizedFitTest {
  /** These limits need a diagonal preconditioner from the first iteration on. */
  @ParameterizedTest
  @CsvSource({"0.3, 0, 280", "3, 0, 60", "0, 0.1, 200", "0, 10, 60"})
  void logisticRegressionOnWordCounts(double l1, double l2, int evaluations) {
    int n = 5_000;
    SplittableRandom random = new SplittableRandom(5);
    double[] truth = Mgh.series(n, _ -> random.nextInt(10) == 0 ? random.nextGaussian() : 0);
    int[][] rows = new int[n][];
    Arrays.setAll(rows, _ -> random.doubles(20).mapToInt(u -> (int) Math.pow(n, u) - 1).toArray());
    double[] labels =
        Mgh.series(
            n, i -> random.nextDouble() * (1 + Math.exp(-score(rows[i], truth))) < 1 ? 1 : 0);
    Objective loss =
        (x, gradient) -> {
          Arrays.setAll(gradient, j -> l2 * x[j]);
          double sum = l2 / 2 * Arrays.stream(x).map(weight -> weight * weight).sum();
          for (int i = 0; i < n; i++) {
            double z = score(rows[i], x);
            sum += Math.max(z, 0) + Math.log1p(Math.exp(-Math.abs(z))) - labels[i] * z;
            double error = 1 / (1 + Math.exp(-z)) - labels[i];
            for (int word : rows[i]) {
              gradient[word] += error;
            }
          }
          return sum;
        };
    Solver solver = l1 == 0 ? Solver.lbfgs() : Solver.lbfgs().withL1(Mgh.series(n, _ -> l1));
    Result result = solver.minimize(loss, new double[n]);
    assertOptimal(result, loss, l1);
    assertThat(result.evaluations()).isLessThan(evaluations);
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

  private static double score(int[] words, double[] x) {
    double sum = 0;
    for (int word : words) {
      sum += x[word];
    }
    return sum;
  }
}
