package dev.descent.internal.solve;

/** Why a run stopped. The public {@code Status} of the same name describes each. */
public enum Termination {
  STATIONARY,
  PRECISION_LIMIT,
  TOLERANCE_TOO_TIGHT,
  ITERATION_LIMIT,
  EVALUATION_LIMIT,
  STOPPED,
  LINE_SEARCH_FAILED,
  NOT_FINITE,
  UNBOUNDED,
  ZERO_GRADIENT;

  boolean converged() {
    return this == STATIONARY || this == PRECISION_LIMIT;
  }
}
