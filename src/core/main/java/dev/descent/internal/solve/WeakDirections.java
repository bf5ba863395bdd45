package dev.descent.internal.solve;

import dev.descent.internal.cpu.matrix.RowUpdates;
import java.util.Arrays;

/**
 * Corrects a Jacobian from differences along the directions in which its columns nearly cancel, as
 * an intercept's and a timestamp's do. The columns' errors would hide the slope there, and the fit
 * would stop as if they were collinear. A difference along the direction itself measures it.
 */
final class WeakDirections {
  private final ResidualProblem problem;
  private final LinearModel model;
  private final ResidualPoint point;
  private final int size;

  /** Takes a model that has just been factored at the point. */
  WeakDirections(ResidualProblem problem, LinearModel model, ResidualPoint point) {
    this.problem = problem;
    this.model = model;
    this.point = point;
    size = problem.size();
  }

  /**
   * Corrects each column that loses half of its digits to cancellation, and then factors the
   * Jacobian again. Returns false if it is not finite.
   */
  boolean correct() {
    PivotedQr qr = PivotedQr.of(model);
    double[] precisions = new double[size];
    double finest = Double.POSITIVE_INFINITY;
    for (int k = 1; k < size; k++) {
      int j = qr.variable(k);
      double remainder = k < qr.rank() ? Math.abs(qr.columns()[k][k]) : 0;
      if (qr.unit(k) > 0 && remainder < Math.sqrt(model.precision(j))) {
        precisions[j] = correctColumn(j, qr.direction(k, model.terms(point) * qr.unit(k)));
        finest = Math.min(finest, precisions[j]);
      }
    }
    if (Double.isInfinite(finest)) {
      return true;
    }
    // The other columns keep their errors, but the corrected ones now share them, so they cancel.
    for (int j = 0; j < size; j++) {
      precisions[j] = precisions[j] > 0 ? precisions[j] : Math.min(model.precision(j), finest / 2);
    }
    boolean finite = model.factor(point.residuals);
    for (int j = 0; j < size; j++) {
      model.setPrecision(j, precisions[j]);
    }
    return finite;
  }

  /** Changes column j so that Jd is the slope along d, and returns the column's new precision. */
  private double correctColumn(int j, double[] direction) {
    double noise = Math.max(problem.noise(), Math.ulp(model.terms(point)));
    double[] slopes = new double[problem.count()];
    double[] nearer = new double[problem.count()];
    double[] error = {Double.NaN};
    // A longer step than d itself would gain nothing, since its rounding grows with it.
    DifferenceStep.find(
        step -> {
          double rounding = 2 * noise / secant(direction, step, slopes);
          secant(direction, step / 2, nearer);
          RowUpdates.subtract(nearer, 1, slopes, 0, nearer.length);
          double truncation = Math.max(0, Differences.norm(nearer) - Noise.MARGIN * rounding);
          error[0] = rounding + truncation;
          return Math.cbrt(rounding / truncation);
        },
        1,
        model.precision(j),
        1,
        Noise.MARGIN);
    double precision = error[0] / (direction[j] * model.columnNorm(j));
    if (!(precision < model.precision(j))) {
      return model.precision(j);
    }
    for (int i = 0; i < slopes.length; i++) {
      double missed = slopes[i] - model.rowTimes(i, direction);
      model.elements()[i * size + j] += missed / direction[j];
    }
    return precision;
  }

  /**
   * Fills the slopes between a step ahead and one behind, and returns the distance between them.
   */
  private double secant(double[] direction, double step, double[] out) {
    double[] behind = new double[out.length];
    double distance = sample(direction, step, out) - sample(direction, -step, behind);
    Arrays.setAll(out, i -> (out[i] - behind[i]) / distance);
    return distance;
  }

  /** Fills the weighted residuals after a step, or after as much of it as the bounds allow. */
  private double sample(double[] direction, double step, double[] out) {
    double share = 1;
    for (int j = 0; j < size; j++) {
      double target = point.x[j] + step * direction[j];
      double allowed = problem.clamp(j, target);
      share =
          allowed == target
              ? share
              : Math.min(share, (allowed - point.x[j]) / (target - point.x[j]));
    }
    double taken = share * step;
    double[] moved = new double[size];
    Arrays.setAll(moved, j -> problem.clamp(j, point.x[j] + taken * direction[j]));
    problem.evaluateWeighted(moved, out);
    return taken;
  }
}
