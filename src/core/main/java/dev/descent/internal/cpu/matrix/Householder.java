package dev.descent.internal.cpu.matrix;

/**
 * Reflections I - τvvᵀ, where v is a 1 and then a tail. A column's head is the element that meets
 * the 1. It may lie in another array than the column's tail.
 */
public final class Householder {
  private Householder() {}

  /**
   * Reflects a column onto its head, {@code heads[k]}. Leaves v in the tail, and returns τ, which
   * is 0 if the tail was negligible already.
   */
  public static double reflect(double[] heads, int k, double[] tail, int from, int to) {
    double length = RowUpdates.norm(tail, from, to);
    if (length < Double.MIN_NORMAL) {
      return 0;
    }
    double head = heads[k];
    double ratio = Math.min(Math.abs(head), length) / Math.max(Math.abs(head), length);
    double whole = Math.max(Math.abs(head), length) * Math.sqrt(1 + ratio * ratio);
    heads[k] = -Math.copySign(whole, head);
    double inverse = 1 / (head - heads[k]);
    for (int i = from; i < to; i++) {
      tail[i] *= inverse;
    }
    return 1 - head / heads[k];
  }

  /** Applies a reflection to another column. */
  public static void apply(
      double tau, double[] v, double[] heads, int k, double[] tail, int from, int to) {
    double multiple = tau * (heads[k] + RowUpdates.dot(v, tail, from, to));
    heads[k] -= multiple;
    RowUpdates.subtract(tail, multiple, v, from, to);
  }
}
