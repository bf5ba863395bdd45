package dev.descent.solve;

/** Why a run stopped. A converged point is stationary; no status promises a global minimum. */
public enum Status {
  /** What is left to gain, or the gradient, meets the tolerance. Converged. */
  STATIONARY(true, "the point is stationary within the tolerance"),
  /** No step improves the value, and the gradient agrees that only rounding is left. Converged. */
  PRECISION_LIMIT(true, "no step improves the value at this precision"),
  /** As {@link #PRECISION_LIMIT}, but the gradient tolerance that was asked for is not met. */
  TOLERANCE_TOO_TIGHT(false, "rounding keeps the gradient above the tolerance"),
  /** The limit on iterations was reached. */
  ITERATION_LIMIT(false, "the limit on iterations was reached"),
  /** The limit on evaluations was reached. */
  EVALUATION_LIMIT(false, "the limit on evaluations was reached"),
  /** The callback returned false. */
  STOPPED(false, "the callback ended the run"),
  /** No step lowers the value, although the gradient does not show a minimum. */
  LINE_SEARCH_FAILED(
      false,
      "the line search found no lower point; the derivatives may be wrong, the value noisy, or the"
          + " variables nearly collinear"),
  /** The value or the gradient is NaN or infinite at the start, or after a fixed step. */
  NOT_FINITE(false, "the value or the gradient is not finite"),
  /** The value reached -∞, or kept falling while the point ran off towards infinity. */
  UNBOUNDED(false, "the objective appears to be unbounded below"),
  /** The gradient, or a column of a Jacobian, stays zero although the value changes. */
  ZERO_GRADIENT(
      false,
      "the gradient or a column of the Jacobian is left at zero, although the value changes"),
  /**
   * A least-squares fit has come to where the value is level on one side and not on the other: a
   * variable has lost its effect, or the variables are running off to infinity together.
   */
  PLATEAU(false, "the value levels off here without a minimum; try another start, or bounds");

  private final boolean converged;
  private final String description;

  Status(boolean converged, String description) {
    this.converged = converged;
    this.description = description;
  }

  /** Returns whether a run that ends so has found a stationary point. */
  public boolean converged() {
    return converged;
  }

  /** Returns the reason in words. */
  public String description() {
    return description;
  }
}
