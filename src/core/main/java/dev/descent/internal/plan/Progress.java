package dev.descent.internal.plan;

/** The part of {@link Control} that a resumed run needs. */
public record Progress(
    long steps, long skippedSteps, long skipStreak, long goodStreak, long seed, float lossScale) {
  /** Position 0 starts a new run, whose loop must not begin at the old run's count of skips. */
  public Progress withSteps(long steps) {
    return new Progress(
        steps, steps == 0 ? 0 : skippedSteps, skipStreak, goodStreak, seed, lossScale);
  }
}
