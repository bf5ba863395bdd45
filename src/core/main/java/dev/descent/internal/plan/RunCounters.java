package dev.descent.internal.plan;

/** The part of {@link Control} that a resumed run needs. */
public record RunCounters(
    long steps, long skippedSteps, long skipStreak, long goodStreak, long seed, float lossScale) {
  /**
   * Returns these counters at another step. Step 0 starts a new run, so it also clears the skip
   * count.
   */
  public RunCounters withSteps(long steps) {
    return new RunCounters(
        steps, steps == 0 ? 0 : skippedSteps, skipStreak, goodStreak, seed, lossScale);
  }
}
