package dev.descent.internal.solve;

/** A point of a least-squares problem, and what is known there. */
final class ResidualPoint {
  final double[] x;

  /** The user's residuals, each over its sigma. */
  final double[] raw;

  /** The numbers whose squares add up to the value. Without a loss, this is {@link #raw}. */
  final double[] residuals;

  double value;
  double gradientNorm = Double.NaN;

  ResidualPoint(int variables, int count, boolean hasLoss) {
    x = new double[variables];
    raw = new double[count];
    residuals = hasLoss ? new double[count] : raw;
  }

  void copy(ResidualPoint other) {
    System.arraycopy(other.x, 0, x, 0, x.length);
    System.arraycopy(other.raw, 0, raw, 0, raw.length);
    System.arraycopy(other.residuals, 0, residuals, 0, residuals.length);
    value = other.value;
    gradientNorm = other.gradientNorm;
  }
}
