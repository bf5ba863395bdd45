package dev.descent;

import dev.descent.internal.settings.Require;
import java.util.Objects;
import java.util.function.LongToDoubleFunction;

/**
 * A factor on every group's learning rate, as a function of the number of steps applied so far. A
 * skipped step does not advance it.
 *
 * <p>A schedule has a length, and keeps its value at that length from then on. A decay of length 0
 * stays at 1, which happens when the warm-up takes the whole run. The optimizer evaluates it once,
 * as it is built, and gives the device the table. That is why neither a skip nor a replayed CUDA
 * graph needs the host.
 */
public final class Schedule {
  /** The greatest length. The table takes 8 bytes a step. */
  public static final long MAX_STEPS = 1L << 26;

  private static final long HASHED_VALUES = 1024;

  private final long steps;
  private final LongToDoubleFunction factor;

  private Schedule(long steps, LongToDoubleFunction factor) {
    Require.between("steps", steps, 0, MAX_STEPS);
    this.steps = steps;
    this.factor = Objects.requireNonNull(factor, "factor");
  }

  /**
   * Returns a schedule of any function.
   *
   * @param factor called with 0, the first step, up to and including {@code steps}. It must return
   *     finite values of at least 0
   */
  public static Schedule of(long steps, LongToDoubleFunction factor) {
    return new Schedule(steps, factor);
  }

  /** Returns the constant factor 1. */
  public static Schedule constant() {
    return of(1, _ -> 1);
  }

  /** Returns a straight rise from 1 / {@code steps} to 1, which the last of those steps reaches. */
  public static Schedule warmup(long steps) {
    return constant().withWarmup(steps);
  }

  /** Returns a straight line from 1 to {@code finalFactor}. */
  public static Schedule linear(long steps, double finalFactor) {
    Require.nonNegative("finalFactor", finalFactor);
    return of(steps, step -> 1 + (finalFactor - 1) * (steps == 0 ? 0 : (double) step / steps));
  }

  /** Returns half a cosine wave from 1 to {@code finalFactor}. */
  public static Schedule cosine(long steps, double finalFactor) {
    Require.nonNegative("finalFactor", finalFactor);
    return of(
        steps,
        step ->
            finalFactor
                + (1 - finalFactor)
                    * (1 + StrictMath.cos(steps == 0 ? 0 : Math.PI * step / steps))
                    / 2);
  }

  /** Returns a factor that is multiplied by {@code gamma} after each {@code period} steps. */
  public static Schedule step(long steps, long period, double gamma) {
    Require.between("period", period, 1, MAX_STEPS);
    Require.nonNegative("gamma", gamma);
    return of(steps, step -> StrictMath.pow(gamma, (double) Math.floorDiv(step, period)));
  }

  /** Returns a factor that is multiplied by {@code gamma} after each step. */
  public static Schedule exponential(long steps, double gamma) {
    return step(steps, 1, gamma);
  }

  /** Returns a warm-up, a constant phase at 1, and a straight line to {@code finalFactor}. */
  public static Schedule warmupStableDecay(
      long warmupSteps, long stableSteps, long decaySteps, double finalFactor) {
    Require.between("stableSteps", stableSteps, 0, MAX_STEPS);
    return linear(decaySteps, finalFactor).after(stableSteps, _ -> 1).withWarmup(warmupSteps);
  }

  /**
   * Returns a straight rise to this schedule's first value, followed by this schedule. The result
   * is {@code warmupSteps} longer.
   */
  public Schedule withWarmup(long warmupSteps) {
    Require.between("warmupSteps", warmupSteps, 0, MAX_STEPS);
    return after(warmupSteps, step -> factor(0) * (step + 1) / warmupSteps);
  }

  /** Returns the step from which the factor no longer changes. */
  public long steps() {
    return steps;
  }

  /** Returns the factor for the step that follows {@code step} applied ones. */
  public double factor(long step) {
    Require.that(step >= 0, "step", step, "at least 0");
    double value = factor.applyAsDouble(Math.min(step, steps));
    if (!(value >= 0 && value <= Float.MAX_VALUE)) {
      throw new IllegalArgumentException(
          "The schedule's factor at step %d is %s; it must be finite and at least 0"
              .formatted(step, value));
    }
    return value;
  }

  /** Returns the length and a hash of the values, which tells two schedules apart in a message. */
  @Override
  public String toString() {
    int hash = 0;
    for (long i = 0; i <= HASHED_VALUES; i++) {
      // In fp32, since two machines may differ in the last bit of a user's function.
      hash = 31 * hash + Float.hashCode((float) factor(steps * i / HASHED_VALUES));
    }
    return "a schedule of %d steps whose values hash to %08x".formatted(steps, hash);
  }

  private Schedule after(long firstSteps, LongToDoubleFunction first) {
    return of(
        firstSteps + steps,
        step -> step < firstSteps ? first.applyAsDouble(step) : factor(step - firstSteps));
  }
}
