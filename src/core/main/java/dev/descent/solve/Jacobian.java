package dev.descent.solve;

/** The first derivatives of {@link Residuals}. */
@FunctionalInterface
public interface Jacobian {
  /**
   * Fills the m x n matrix at {@code x}.
   *
   * @param rowMajor holds zeros on entry; the derivative of residual i by variable j lies at {@code
   *     i * n + j}
   */
  void evaluate(double[] x, double[] rowMajor);
}
