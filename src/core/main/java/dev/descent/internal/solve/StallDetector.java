package dev.descent.internal.solve;

/** Counts the steps and the verifications in a row that have brought no progress. */
final class StallDetector {
  private static final int MAX_IDLE_STEPS = 10;
  private static final int MAX_IDLE_VERIFICATIONS = 4;

  /** To gain less than this share of the Newton decrement is no progress. */
  private static final double SUFFICIENT = 1e-4;

  /** A decrement that has shrunk this many times is progress, even if rounding hides it in f. */
  private static final double SHRINKAGE = 4;

  private int idleSteps;
  private int idleVerifications;
  private double leastDecrement = Double.POSITIVE_INFINITY;
  private double valueAtVerification = Double.POSITIVE_INFINITY;

  void stepped(double fromValue, double toValue) {
    idleSteps = toValue == fromValue ? idleSteps + 1 : 0;
  }

  /**
   * Notes a verification, and compares it with the one before.
   *
   * @param rounding a few roundings of f
   * @param noise as from {@link StoppingTest#noise}
   */
  void verified(double value, double decrement, double rounding, double noise) {
    double gained = valueAtVerification - value;
    boolean idle =
        gained <= Math.max(SUFFICIENT * decrement, rounding)
            && !(decrement < leastDecrement / SHRINKAGE);
    idleVerifications = idle ? idleVerifications + 1 : 0;
    leastDecrement = idle || gained <= noise ? Math.min(leastDecrement, decrement) : decrement;
    valueAtVerification = value;
    idleSteps = 0;
  }

  /** Returns whether so many steps have left f as it is that it is time to verify. */
  boolean stepsHaveStalled() {
    return idleSteps >= MAX_IDLE_STEPS;
  }

  /** Returns whether the last two verifications both found the run where it was. */
  boolean verificationsRepeat() {
    return idleVerifications > 1;
  }

  /** Returns whether to search on. Where only noise is left, one idle verification is enough. */
  boolean allowsSearch(boolean onlyNoiseIsLeft) {
    return idleVerifications < (onlyNoiseIsLeft ? 1 : MAX_IDLE_VERIFICATIONS);
  }
}
