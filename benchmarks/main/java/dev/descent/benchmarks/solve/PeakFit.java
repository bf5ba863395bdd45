package dev.descent.benchmarks.solve;

import dev.descent.solve.LeastSquares;
import dev.descent.solve.Result;
import java.util.Arrays;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.DoubleFunction;

/**
 * A least-squares fit of a noisy spectrum, with an exact Jacobian. Each Lorentzian peak has a
 * height, a centre and a width. The variables that are left over are a polynomial background. The
 * start is near enough for every peer to reach the same minimum.
 */
final class PeakFit implements Fit {
  final double[] start;
  private final int peaks;
  private final double[] t;
  private final double[] y;

  PeakFit(int rows, int size) {
    SplittableRandom random = new SplittableRandom(1);
    peaks = size / 3;
    t = new double[rows];
    Arrays.setAll(t, i -> (i + 0.5) / rows);
    double[] truth = new double[size];
    start = new double[size];
    Arrays.fill(truth, 0.2);
    for (int k = 0; k < peaks; k++) {
      truth[3 * k] = random.nextDouble(1, 3);
      truth[3 * k + 1] = (k + random.nextDouble(0.44, 0.56)) / peaks;
      truth[3 * k + 2] = random.nextDouble(0.15, 0.25) / peaks;
      start[3 * k] = 2;
      start[3 * k + 1] = (k + 0.5) / peaks;
      start[3 * k + 2] = 0.2 / peaks;
    }
    y = new double[rows];
    double[] exact = new double[rows];
    residuals(truth, exact);
    Arrays.setAll(y, i -> exact[i] + 0.05 * random.nextGaussian());
  }

  int rows() {
    return t.length;
  }

  /** Fills an array of zeros. */
  void residuals(double[] b, double[] out) {
    for (int j = b.length - 1; j >= 3 * peaks; j--) {
      double coefficient = b[j];
      for (int i = 0; i < t.length; i++) {
        out[i] = out[i] * t[i] + coefficient;
      }
    }
    for (int k = 0; k < peaks; k++) {
      double height = b[3 * k], centre = b[3 * k + 1], sharpness = 1 / b[3 * k + 2];
      for (int i = 0; i < t.length; i++) {
        double u = (t[i] - centre) * sharpness;
        out[i] += height / (1 + u * u);
      }
    }
    for (int i = 0; i < t.length; i++) {
      out[i] -= y[i];
    }
  }

  /** Writes row i of the Jacobian from {@code out[at]} on. */
  void derivatives(double[] b, int i, double[] out, int at) {
    for (int j = 0; j < 3 * peaks; j += 3) {
      double sharpness = 1 / b[j + 2];
      double u = (t[i] - b[j + 1]) * sharpness;
      double shape = 1 / (1 + u * u);
      double slope = 2 * b[j] * sharpness * u * shape * shape;
      out[at + j] = shape;
      out[at + j + 1] = slope;
      out[at + j + 2] = slope * u;
    }
    double power = 1;
    for (int j = 3 * peaks; j < b.length; j++) {
      out[at + j] = power;
      power *= t[i];
    }
  }

  @Override
  public End descent(double enough) {
    Result result =
        LeastSquares.of(rows(), this::residuals)
            .withJacobian(
                (b, matrix) -> {
                  for (int i = 0; i < rows(); i++) {
                    derivatives(b, i, matrix, i * b.length);
                  }
                })
            .withCallback(iteration -> iteration.value() > enough)
            .minimize(start);
    return new End(result.value(), result.evaluations());
  }

  @Override
  public Map<String, DoubleFunction<End>> peers() {
    return Map.of("Commons Math", enough -> CommonsMathPeer.minimize(this, enough));
  }

  @Override
  public Map<String, ?> data() {
    return Map.of("t", t, "y", y, "start", start);
  }
}
