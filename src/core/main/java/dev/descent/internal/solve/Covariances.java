package dev.descent.internal.solve;

import java.util.Arrays;

/** Works out the covariance of fitted variables, as an n x n matrix row by row. */
public final class Covariances {
  private Covariances() {}

  /** Returns s²(JᵀJ)⁻¹, where s² is the sum of squares over the degrees of freedom. */
  public static double[] ofResiduals(ResidualProblem problem, double[] x) {
    int freedom = problem.count() - x.length;
    if (freedom < 1) {
      throw new IllegalArgumentException(
          "A covariance needs more residuals than variables, but there are %d and %d"
              .formatted(problem.count(), x.length));
    }
    double[] residuals = new double[problem.count()];
    double variance = requireFinite(problem.evaluate(x, residuals)) / freedom;
    ScaledJacobian jacobian = new ScaledJacobian(problem.count(), x.length);
    if (!problem.linearize(x, residuals, jacobian, true)) {
      throw new IllegalArgumentException("The Jacobian is not finite at x");
    }
    if (jacobian.rank() < x.length) {
      throw undetermined(
          "The Jacobian's columns are linearly dependent", jacobian.leastDetermined());
    }
    return Arrays.stream(jacobian.inverseGram()).map(element -> variance * element).toArray();
  }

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
