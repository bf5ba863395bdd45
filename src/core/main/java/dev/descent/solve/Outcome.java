package dev.descent.solve;

/** How a run ended. Its figures belong to the lowest point that the solver accepted. */
public sealed class Outcome permits Result {
  private final Status status;
  private final double value;
  private final double gradientNorm;
  private final int iterations;
  private final int evaluations;

  /** Takes the figures that the methods of the same names return. */
  public Outcome(
      Status status, double value, double gradientNorm, int iterations, int evaluations) {
    this.status = status;
    this.value = value;
    this.gradientNorm = gradientNorm;
    this.iterations = iterations;
    this.evaluations = evaluations;
  }

  /** Returns why the run stopped. */
  public Status status() {
    return status;
  }

  /** Returns the value that the objective gave at that point. */
  public double value() {
    return value;
  }

  /** Returns the Euclidean length of the gradient at that point. */
  public double gradientNorm() {
    return gradientNorm;
  }

  /** Returns the number of accepted steps. */
  public int iterations() {
    return iterations;
  }

  /** Returns the number of calls of the objective, those for finite differences included. */
  public int evaluations() {
    return evaluations;
  }

  /** Returns whether the point is stationary, to the tolerance or to the working precision. */
  public boolean converged() {
    return status.converged();
  }

  @Override
  public String toString() {
    return "%s (%s) after %d iterations and %d evaluations; f = %s"
        .formatted(status, status.description(), iterations, evaluations, value);
  }
}
