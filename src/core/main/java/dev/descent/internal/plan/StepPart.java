package dev.descent.internal.plan;

/**
 * Which part of a step one call of an {@link Engine} runs. Each part updates the slots that have a
 * gradient, and all parts of a step see the same position in the schedule. A step that takes the
 * norm or has sparse gradients is always {@link #WHOLE}.
 */
public enum StepPart {
  WHOLE,
  FIRST,
  MIDDLE,
  LAST;

  /** Returns whether the previous step's measurements are discarded now. */
  public boolean begins() {
    return this == WHOLE || this == FIRST;
  }

  /** Returns whether the run's counters advance now. */
  public boolean ends() {
    return this == WHOLE || this == LAST;
  }
}
