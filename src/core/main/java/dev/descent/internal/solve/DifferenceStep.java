package dev.descent.internal.solve;

import java.util.function.DoubleUnaryOperator;

/**
 * Finds the length of a finite-difference step from its effect on the function. The result depends
 * on neither the units nor the size of x.
 */
final class DifferenceStep {
  /** How many times longer or shorter one try may be than the one before. */
  private static final double MAX_FACTOR = 1e4;

  private DifferenceStep() {}

  /**
   * Returns a step that is near the best one. Where there is none, as at a kink or the edge of the
   * domain, it returns the longest step that was too short, or NaN if no step gave finite values.
   * The last call of {@code trial} is with the step that is returned.
   *
   * @param trial samples a step, and returns the best step as a multiple of it: NaN if the function
   *     is not finite there, and +∞ if the step has no effect
   * @param window the factor by which the step may miss the best one
   */
  static double find(
      DoubleUnaryOperator trial, double guess, double shortest, double longest, double window) {
    double tooShort = 0;
    double tooLong = Double.POSITIVE_INFINITY;
    double step = Math.min(Math.max(guess, shortest), longest);
    while (step > 0 && Double.isFinite(step)) {
      double factor = trial.applyAsDouble(step);
      if (factor >= 1 ? factor <= window || step >= longest : factor * window >= 1) {
        return step;
      }
      if (factor > 1) {
        tooShort = step;
      } else if (step > shortest) {
        tooLong = step;
      } else {
        return Double.isNaN(factor) ? Double.NaN : step;
      }
      if (tooLong <= window * tooShort) {
        return step == tooShort || !Double.isNaN(trial.applyAsDouble(tooShort))
            ? tooShort
            : Double.NaN;
      }
      step *=
          Double.isNaN(factor) ? 1 / MAX_FACTOR : Math.clamp(factor, 1 / MAX_FACTOR, MAX_FACTOR);
      // Inside a bracket only bisection is sure to end soon.
      boolean bracketed = tooShort > 0 && Double.isFinite(tooLong);
      step =
          bracketed
              ? Math.sqrt(tooShort) * Math.sqrt(tooLong)
              : Math.min(Math.max(step, shortest), longest);
    }
    return Double.NaN;
  }
}
