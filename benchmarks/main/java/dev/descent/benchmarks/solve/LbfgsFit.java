package dev.descent.benchmarks.solve;

import dev.descent.solve.Objective;
import dev.descent.solve.Result;
import dev.descent.solve.Solver;
import java.util.Arrays;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.DoubleFunction;

/**
 * A fit by L-BFGS from 0.
 *
 * @param l1 the weight of the L1 penalty on every variable, or 0
 */
record LbfgsFit(Objective objective, int size, double l1, boolean nonnegative, Map<String, ?> data)
    implements Fit {
  private static final int WORDS_IN_A_ROW = 20;

  /** The weights of a binomial blur, which is applied to the rows and then to the columns. */
  private static final double[] BLUR = {1 / 16.0, 4 / 16.0, 6 / 16.0, 4 / 16.0, 1 / 16.0};

  /** Logistic regression on word counts that follow Zipf's law, plus l2 ‖x‖²/2 and l1 ‖x‖₁. */
  static LbfgsFit logistic(int rows, int size, double l1, double l2) {
    SplittableRandom random = new SplittableRandom(1);
    int[] words = new int[rows * WORDS_IN_A_ROW];
    Arrays.setAll(words, _ -> (int) Math.pow(size, random.nextDouble()) - 1);
    double[] truth = sparse(size, random);
    double[] labels = new double[rows];
    Arrays.setAll(
        labels, i -> random.nextDouble() < 1 / (1 + Math.exp(-score(words, i, truth))) ? 1 : -1);
    Objective loss =
        (x, gradient) -> {
          double sum = 0;
          for (int j = 0; l2 > 0 && j < size; j++) {
            gradient[j] = l2 * x[j];
            sum += l2 * x[j] * x[j] / 2;
          }
          for (int i = 0; i < rows; i++) {
            double margin = labels[i] * score(words, i, x);
            double small = Math.exp(-Math.abs(margin));
            sum += Math.log1p(small) + Math.max(-margin, 0);
            double slope = -labels[i] * (margin > 0 ? small : 1) / (1 + small);
            for (int k = i * WORDS_IN_A_ROW; k < (i + 1) * WORDS_IN_A_ROW; k++) {
              gradient[words[k]] += slope;
            }
          }
          return sum;
        };
    return new LbfgsFit(loss, size, l1, false, Map.of());
  }

  /** ‖Ax - y‖²/2 + l1 ‖x‖₁, where the scales of the dense columns range from 0.1 to 10. */
  static LbfgsFit lasso(int rows, int size, double l1) {
    SplittableRandom random = new SplittableRandom(1);
    double[] scales = random.doubles(size, -1, 1).map(power -> Math.pow(10, power)).toArray();
    double[] truth = sparse(size, random);
    double[][] matrix = new double[rows][size];
    double[] y = new double[rows];
    for (int i = 0; i < rows; i++) {
      Arrays.setAll(matrix[i], j -> scales[j] * random.nextGaussian());
      y[i] = dot(matrix[i], truth) + random.nextGaussian();
    }
    Objective squares =
        (x, gradient) -> {
          double sum = 0;
          for (int i = 0; i < rows; i++) {
            double[] row = matrix[i];
            double residual = dot(row, x) - y[i];
            sum += residual * residual / 2;
            for (int j = 0; j < size; j++) {
              gradient[j] += residual * row[j];
            }
          }
          return sum;
        };
    return new LbfgsFit(squares, size, l1, false, Map.of());
  }

  /** Restores a square picture of stars from a blurred and noisy copy, with no pixel below 0. */
  static LbfgsFit deblur(int side, double ridge) {
    SplittableRandom random = new SplittableRandom(1);
    int size = side * side;
    double[] scratch = new double[size];
    double[] stars = sparse(size, random);
    Arrays.setAll(stars, j -> Math.abs(stars[j]));
    double[] picture = new double[size];
    blur(stars, side, scratch, picture);
    Arrays.setAll(picture, j -> picture[j] + 0.01 * random.nextGaussian());
    double[] residuals = new double[size];
    Objective squares =
        (x, gradient) -> {
          blur(x, side, scratch, residuals);
          Arrays.setAll(residuals, j -> residuals[j] - picture[j]);
          blur(residuals, side, scratch, gradient); // The blur is its own transpose.
          Arrays.setAll(gradient, j -> gradient[j] + ridge * x[j]);
          return (dot(residuals, residuals) + ridge * dot(x, x)) / 2;
        };
    return new LbfgsFit(
        squares, size, 0, true, Map.of("picture", picture, "blur", BLUR, "ridge", ridge));
  }

  @Override
  public End descent(double enough) {
    Solver solver = Solver.lbfgs().withCallback(iteration -> iteration.value() > enough);
    if (l1 > 0) {
      solver = solver.withL1(filled(l1));
    }
    if (nonnegative) {
      solver = solver.withBounds(filled(0), filled(Double.POSITIVE_INFINITY));
    }
    Result result = solver.minimize(objective, filled(0));
    return new End(result.value(), result.evaluations());
  }

  @Override
  public Map<String, DoubleFunction<End>> peers() {
    return Map.of("Breeze", enough -> BreezePeer.minimize(this, enough));
  }

  double[] filled(double value) {
    double[] vector = new double[size];
    Arrays.fill(vector, value);
    return vector;
  }

  /** Returns coefficients of which a tenth are not 0. */
  private static double[] sparse(int size, SplittableRandom random) {
    double[] coefficients = new double[size];
    Arrays.setAll(coefficients, _ -> random.nextInt(10) == 0 ? random.nextGaussian() * 2 / 3 : 0);
    return coefficients;
  }

  private static double score(int[] words, int row, double[] x) {
    double sum = 0;
    for (int k = row * WORDS_IN_A_ROW; k < (row + 1) * WORDS_IN_A_ROW; k++) {
      sum += x[words[k]];
    }
    return sum;
  }

  private static double dot(double[] u, double[] v) {
    double sum = 0;
    for (int j = 0; j < u.length; j++) {
      sum += u[j] * v[j];
    }
    return sum;
  }

  private static void blur(double[] in, int side, double[] scratch, double[] out) {
    convolve(in, side, 1, scratch);
    convolve(scratch, in.length, side, out);
  }

  /** Blurs each run of {@code length} pixels between neighbours that lie {@code stride} apart. */
  private static void convolve(double[] in, int length, int stride, double[] out) {
    Arrays.fill(out, 0);
    for (int start = 0; start < in.length; start += length) {
      for (int k = 0; k < BLUR.length; k++) {
        int shift = (k - BLUR.length / 2) * stride;
        double weight = BLUR[k];
        int end = start + length - Math.max(0, shift);
        for (int j = start - Math.min(0, shift); j < end; j++) {
          out[j] += weight * in[j + shift];
        }
      }
    }
  }
}
