package dev.descent.internal.solve;

import dev.descent.internal.cpu.matrix.RowUpdates;
import dev.descent.solve.Loss;
import java.util.Arrays;

/** The covariance of a least-squares fit: (JᵀJ)⁻¹ times the variance of a residual. */
public final class ResidualCovariance {
  /** The share by which the Jacobian's own error may change a standard error. */
  private static final double ACCURACY = 0.01;

  private static final int MAX_CALLS = 6;

  private ResidualCovariance() {}

  /** Returns the n x n matrix, row by row. A variable with equal bounds gets zeros. */
  public static double[] of(ResidualProblem.Definition given, double[] x) {
    int size = x.length;
    Constraints bounds = given.bounds();
    boolean[] fixed = new boolean[size];
    int free = 0;
    for (int j = 0; j < size; j++) {
      if (x[j] < bounds.lower(j) || x[j] > bounds.upper(j)) {
        throw new IllegalArgumentException(
            "x[%d] is %s; it must lie between its bounds, %s and %s"
                .formatted(j, x[j], bounds.lower(j), bounds.upper(j)));
      }
      fixed[j] = bounds.lower(j) == bounds.upper(j);
      free += fixed[j] ? 0 : 1;
    }
    boolean varianceIsKnown = given.sigma() != null && given.loss() == null;
    if (given.count() <= free && !varianceIsKnown) {
      throw new IllegalArgumentException(
          "A covariance needs more residuals than variables, but there are %d and %d"
              .formatted(given.count(), free));
    }

    // A loss enters through the variance alone.
    ResidualProblem problem =
        new ResidualProblem(
            new ResidualProblem.Definition(
                given.count(), given.residuals(), given.jacobian(), bounds, null, given.sigma()),
            size,
            new EvaluationCounter(Integer.MAX_VALUE));
    ResidualPoint point = problem.newPoint();
    System.arraycopy(x, 0, point.x, 0, size);
    Covariances.requireFinite(problem.evaluate(point));
    Loss loss = given.loss();
    double variance =
        loss != null
            ? robustVariance(loss, point.raw, free)
            : varianceIsKnown ? 1 : point.value / (given.count() - free);
    return settledInverseGram(problem, point, fixed, Math.sqrt(variance));
  }

  /**
   * Differences refine their steps on each call, and only the best steps have the error that they
   * report. So this repeats them until the variances stay the same.
   */
  private static double[] settledInverseGram(
      ResidualProblem problem, ResidualPoint point, boolean[] fixed, double s) {
    int size = fixed.length;
    LinearModel model = new LinearModel(problem.count(), size);
    double[] last = new double[size * size];
    int unsettled = 0;
    for (int call = 0; call < MAX_CALLS; call++) {
      if (!problem.linearize(point, model, true)) {
        throw new IllegalArgumentException("The Jacobian is not finite at x");
      }
      if (call == 0 && !problem.hasJacobian()) {
        continue; // Its steps were chosen before the noise was known.
      }
      double[] matrix = inverseGram(model, fixed, s);
      unsettled = firstChanged(last, matrix, size);
      if (unsettled < 0 || problem.hasJacobian()) {
        return matrix;
      }
      last = matrix;
    }
    throw Covariances.undetermined("The Jacobian depends on the length of the steps", unsettled);
  }

  /** Returns the first variable whose variance differs in the two matrices, or -1. */
  private static int firstChanged(double[] before, double[] after, int size) {
    for (int j = 0, at = 0; j < size; j++, at += size + 1) {
      if (!(Math.abs(after[at] - before[at]) <= ACCURACY / Noise.MARGIN * after[at])) {
        return j;
      }
    }
    return -1;
  }

  /**
   * Returns the variance of an M-estimate, with Huber's correction for small samples (1973). For
   * the loss r², it is Σ rᵢ² / (m - n).
   */
  private static double robustVariance(Loss loss, double[] residuals, int variables) {
    int count = residuals.length;
    double[] pulls = Arrays.stream(residuals).map(r -> r * loss.weight(r)).toArray();
    double[] curvatures = Arrays.stream(residuals).map(loss::curvature).toArray();
    double mean = Arrays.stream(curvatures).sum() / count;
    double spread = Arrays.stream(curvatures).map(c -> Math.pow(c - mean, 2)).sum() / count;
    double correction = variables * spread / (count * mean * mean);
    // Where the correction is not small, the fit rests on hardly more residuals than variables.
    if (!(mean > 0 && correction < 1 / Noise.MARGIN)) {
      throw new IllegalArgumentException(
          "Too few residuals lie within the scale of %s to give a covariance; use a larger scale"
              .formatted(loss));
    }
    return Math.pow((1 + correction) * Differences.norm(pulls) / mean, 2) / (count - variables);
  }

  /** Returns s²(JᵀJ)⁻¹ over the variables that are not fixed. */
  private static double[] inverseGram(LinearModel model, boolean[] fixed, double s) {
    int size = fixed.length;
    double[] norms = new double[size];
    Arrays.setAll(norms, model::columnNorm);
    PivotedQr qr = new PivotedQr(model);
    qr.factor(norms, fixed, new double[size]);
    int count = qr.count();
    if (qr.rank() < count) {
      throw Covariances.undetermined(
          "The Jacobian's columns are linearly dependent", qr.variable(qr.rank()));
    }

    // The rows of R⁻¹. An error E in J changes the result by the share ‖ER⁻¹‖.
    double[][] rows = new double[count][count];
    double error = 0;
    for (int k = 0; k < count; k++) {
      rows[k][k] = 1;
      PivotedQr.solveTransposed(qr.columns(), rows[k], count);
      error += model.precision(qr.variable(k)) * Differences.norm(rows[k]);
    }
    if (!(error <= ACCURACY)) {
      throw Covariances.undetermined(
          "The Jacobian's errors are too large beside what sets its columns apart",
          qr.variable(count - 1));
    }
    double[] matrix = new double[size * size];
    for (int k = 0; k < count; k++) {
      for (int l = 0; l < count; l++) {
        matrix[qr.variable(k) * size + qr.variable(l)] =
            (s * qr.unit(k)) * (s * qr.unit(l)) * RowUpdates.dot(rows[k], rows[l], 0, count);
      }
    }
    return matrix;
  }
}
