package dev.descent.solve;

import java.util.Arrays;
import java.util.SplittableRandom;

/** A logistic regression on n rows of 20 words each, whose n counts follow Zipf's law. */
final class WordCounts {
  private final int n;
  private final int[][] rows;
  private final double[] labels;

  WordCounts(int n, long seed) {
    this.n = n;
    SplittableRandom random = new SplittableRandom(seed);
    double[] truth = Mgh.series(n, _ -> random.nextInt(10) == 0 ? random.nextGaussian() : 0);
    rows = new int[n][];
    Arrays.setAll(rows, _ -> random.doubles(20).mapToInt(u -> (int) Math.pow(n, u) - 1).toArray());
    labels = Mgh.series(n, i -> random.nextDouble() * (1 + Math.exp(-score(i, truth))) < 1 ? 1 : 0);
  }

  /** Returns the loss plus l2 ‖x‖²/2. */
  Objective loss(double l2) {
    return loss(l2, new double[n][0]);
  }

  /**
   * Adds two variables that have no penalty: an intercept, and a column that tells of the label.
   */
  Objective lossWithColumn(double l2, double mean, double spread) {
    SplittableRandom random = new SplittableRandom(n);
    double[][] dense = new double[n][];
    Arrays.setAll(
        dense, i -> new double[] {1, mean + spread * (labels[i] / 2 + random.nextGaussian())});
    return loss(l2, dense);
  }

  private Objective loss(double l2, double[][] dense) {
    return (x, gradient) -> {
      Arrays.setAll(gradient, j -> j < n ? l2 * x[j] : 0);
      double sum = l2 / 2 * Arrays.stream(x, 0, n).map(weight -> weight * weight).sum();
      for (int i = 0; i < n; i++) {
        double z = score(i, x);
        for (int j = n; j < x.length; j++) {
          z += dense[i][j - n] * x[j];
        }
        sum += Math.max(z, 0) + Math.log1p(Math.exp(-Math.abs(z))) - labels[i] * z;
        double error = 1 / (1 + Math.exp(-z)) - labels[i];
        for (int word : rows[i]) {
          gradient[word] += error;
        }
        for (int j = n; j < x.length; j++) {
          gradient[j] += error * dense[i][j - n];
        }
      }
      return sum;
    };
  }

  private double score(int row, double[] x) {
    double sum = 0;
    for (int word : rows[row]) {
      sum += x[word];
    }
    return sum;
  }
}
