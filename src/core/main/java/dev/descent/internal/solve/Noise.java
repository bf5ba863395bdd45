package dev.descent.internal.solve;

import java.util.Arrays;

/**
 * Measures the noise in a function's results, as ECnoise does (Moré and Wild, 2011). In a table of
 * differences along a short line, the smooth part shrinks with each order and the noise does not.
 * The noise may be rounding, in whatever precision the function works, or anything else.
 */
final class Noise {
  /** A function along a line. */
  @FunctionalInterface
  interface Line {
    void evaluate(double position, double[] out);
  }

  /** Where the line is sampled. On even positions, rounding errors can form a straight line. */
  private static final double[] POSITIONS = {0, 7, 13, 19, 29, 37, 43, 53, 61};

  /** The last position that the first table samples is below this. */
  static final double SPAN = 64;

  /** Two estimates of one noise may differ by this factor, and so may one error and the noise. */
  static final double MARGIN = 4;

  private Noise() {}

  /**
   * Returns the standard deviation of the noise, or for several results the Euclidean norm of
   * theirs. It takes 8 evaluations, and more if the line must be longer or shorter. The result is 0
   * if no table shows noise, as where the function is constant or has no values.
   *
   * @param line changes the function by a small share of its size between 0 and {@link #SPAN}
   */
  static double along(Line line, double[] atZero) {
    double[][] table = new double[POSITIONS.length][atZero.length];
    double[] level = {0};
    DifferenceStep.find(
        spacing -> {
          double factor = estimate(line, atZero, spacing, table, level);
          return Double.isNaN(factor) ? estimate(line, atZero, -spacing, table, level) : factor;
        },
        1,
        Math.sqrt(Math.ulp(1.0)),
        1 / Math.ulp(1.0),
        MARGIN);
    return level[0];
  }

  /**
   * Leaves an estimate in {@code level[0]}, and returns the factor by which to change the spacing.
   */
  private static double estimate(
      Line line, double[] atZero, double spacing, double[][] table, double[] level) {
    System.arraycopy(atZero, 0, table[0], 0, atZero.length);
    int repeats = 0;
    for (int i = 1; i < table.length; i++) {
      line.evaluate(spacing * POSITIONS[i], table[i]);
      if (!Differences.isFinite(table[i])) {
        return Double.NaN;
      }
      repeats += Arrays.equals(table[i], table[i - 1]) ? 1 : 0;
    }
    boolean[] alternates = new boolean[table.length];
    double[] levels = levels(table, alternates);
    if (2 * repeats >= table.length) {
      return SPAN; // Rounding hides most of the steps.
    }
    for (int order = 1; order + 2 < levels.length; order++) {
      double higher = Math.max(levels[order + 1], levels[order + 2]);
      if (levels[order] <= MARGIN / 2 * higher && alternates[order + 1]) {
        level[0] = higher;
        return 1;
      }
    }
    return 1 / SPAN; // The smooth part still dominates the highest orders.
  }

  /**
   * Returns the noise that would explain the divided differences of each order.
   *
   * @param alternates receives whether they change sign and stay of one size, unlike a steep wall's
   */
  private static double[] levels(double[][] table, boolean[] alternates) {
    int points = table.length;
    // The same differences of the identity matrix hold the weight of each sample.
    double[][] weights = new double[points][points];
    for (int i = 0; i < points; i++) {
      weights[i][i] = 1;
    }
    double[] levels = new double[points - 1];
    for (int order = 1; order < levels.length; order++) {
      double[] estimates = new double[points - order];
      for (int i = 0; i < estimates.length; i++) {
        double width = POSITIONS[i + order] - POSITIONS[i];
        divideDifference(table[i], table[i + 1], width);
        divideDifference(weights[i], weights[i + 1], width);
        estimates[i] = Differences.norm(table[i]) / Differences.norm(weights[i]);
        alternates[order] |= i > 0 && pointApart(table[i - 1], table[i]);
      }
      double others = Differences.norm(Arrays.copyOf(estimates, estimates.length - 1));
      alternates[order] &= estimates[estimates.length - 1] <= SPAN * others;
      levels[order] = Differences.norm(estimates) / Math.sqrt(estimates.length);
    }
    return levels;
  }

  private static boolean pointApart(double[] u, double[] v) {
    double sum = 0;
    for (int k = 0; k < u.length; k++) {
      sum += Math.signum(u[k]) * v[k];
    }
    return sum < 0;
  }

  private static void divideDifference(double[] row, double[] next, double width) {
    for (int k = 0; k < row.length; k++) {
      row[k] = (next[k] - row[k]) / width;
    }
  }
}
