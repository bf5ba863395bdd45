package dev.descent.solve;

/** The residuals of a {@link LeastSquares} problem, such as a model's predictions less the data. */
@FunctionalInterface
public interface Residuals {
  /**
   * Fills the residuals at {@code x}. Outside the model's domain, make one of them NaN or infinite,
   * and the solver tries a shorter step.
   *
   * @param x the solver's own array: do not change it or keep it
   * @param residuals holds zeros on entry
   */
  void evaluate(double[] x, double[] residuals);
}
