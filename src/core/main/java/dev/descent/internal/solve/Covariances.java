package dev.descent.internal.solve;

/** Works out the covariance of fitted variables, as an n x n matrix row by row. */
public final class Covariances {
  private Covariances() {}

  /**
   * Returns the inverse of the objective's Hessian.
   *
   * @param hasGradient false if the objective only returns its value
   */
  public static double[] ofObjective(Problem<double[]> problem, boolean hasGradient, double[] x) {
    // The axes, the Hessian, its eigenvectors, and their products.
    Heap.requireRoom(
        "A covariance of %,d variables".formatted(x.length), 6.0 * x.length * x.length);
    return new InverseHessian(problem, hasGradient, x).compute();
  }

  static double requireFinite(double value) {
    if (!Double.isFinite(value)) {
      throw new IllegalArgumentException("The value is " + value + " at x; it must be finite");
    }
    return value;
  }

  static IllegalArgumentException undetermined(String cause, int variable) {
    return new IllegalArgumentException(
        "%s at x, so there is no covariance. Either x is no minimum, or the data do not determine variable %d"
            .formatted(cause, variable));
  }
}
