package dev.descent.internal.cpu;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.descent.LossScaling;
import dev.descent.Stages;
import dev.descent.internal.plan.Control;
import dev.descent.internal.plan.ParameterSquares;
import dev.descent.internal.plan.Plan;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.LongConsumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Decides whether a step is applied, and advances the counters. Mirrors prepare.cu. */
final class CpuCounters {
  private final Stages stages;
  private final MemorySegment control;
  private final MemorySegment stepCounts;
  private final MemorySegment skipCauses;
  private final MemorySegment squares;
  private final MemorySegment schedule;
  private final @Nullable LongConsumer reduceNorm;
  private final double[] rates;

  private double gradientScale;
  private long version;
  private double factor;
  private float unscale;
  private float clipFactor;

  CpuCounters(Plan plan) {
    stages = plan.stages();
    gradientScale = stages.gradientScale();
    control = plan.control().memory();
    stepCounts = plan.stepCounts().memory();
    skipCauses = plan.skipCauses().memory();
    squares = plan.squares().memory();
    schedule = plan.schedule().memory();
    reduceNorm = plan.reduceNorm();
    rates = plan.groups().stream().mapToDouble(spec -> spec.rule().learningRate()).toArray();
  }

  /** Reads what a step needs before its norm is known. */
  void begin() {
    version++;
    long last = schedule.byteSize() / Double.BYTES - 1;
    factor = schedule.getAtIndex(JAVA_DOUBLE, Math.min(get(Control.STEPS), last));
    unscale = (float) (gradientScale / control.get(JAVA_FLOAT, Control.LOSS_SCALE));
    clipFactor = 1;
  }

  /**
   * Reduces this rank's squared norm over all ranks, sets the clip factor, and returns whether the
   * norm is finite.
   */
  boolean acceptNorm(double localSquares) {
    control.set(JAVA_DOUBLE, Control.SQUARED_NORM, localSquares);
    if (reduceNorm != null) {
      reduceNorm.accept(0);
    }
    double norm = Math.sqrt(control.get(JAVA_DOUBLE, Control.SQUARED_NORM));
    clipFactor = (float) Math.min(1, stages.clipNorm() / (norm + 1e-6));
    version++;
    return Double.isFinite(norm);
  }

  /** Counts the step, and returns whether it completes a streak of skips that must be reported. */
  boolean finish(boolean applied) {
    LossScaling scaling = stages.lossScaling();
    float used = control.get(JAVA_FLOAT, Control.LOSS_SCALE);
    long good = applied ? get(Control.GOOD_STREAK) + 1 : 0;
    long skips = applied ? 0 : get(Control.SKIP_STREAK) + 1;
    boolean grows = good >= scaling.interval();
    double change = !applied ? scaling.backoff() : grows ? scaling.growth() : 1;
    double next = Math.clamp(used * change, 1 / LossScaling.MAX_SCALE, LossScaling.MAX_SCALE);
    long counter = applied ? Control.STEPS : Control.SKIPPED_STEPS;
    control.set(JAVA_LONG, counter, get(counter) + 1);
    control.set(JAVA_LONG, Control.GOOD_STREAK, grows ? 0 : good);
    control.set(JAVA_LONG, Control.SKIP_STREAK, skips);
    control.set(JAVA_DOUBLE, Control.FACTOR, factor);
    control.set(JAVA_FLOAT, Control.USED_LOSS_SCALE, used);
    control.set(JAVA_FLOAT, Control.LOSS_SCALE, (float) next);
    return skips > 0 && skips % Control.MAX_SKIP_STREAK == 0;
  }

  void setSkipCause(int slot, boolean causesSkip) {
    skipCauses.setAtIndex(JAVA_DOUBLE, slot, causesSkip ? 1 : 0);
  }

  /** Returns the slots that caused the skip just counted, or null if loss scaling explains it. */
  @Nullable List<Integer> unexplainedSkip() {
    if (stages.lossScaling().backoff() < 1
        && control.get(JAVA_FLOAT, Control.USED_LOSS_SCALE) > 1) {
      return null;
    }
    double[] causes = skipCauses.toArray(JAVA_DOUBLE);
    return IntStream.range(0, causes.length).filter(slot -> causes[slot] != 0).boxed().toList();
  }

  /** Advances a slot's own count, and returns it. */
  long advance(int slot) {
    long count = stepCounts.getAtIndex(JAVA_LONG, slot) + 1;
    stepCounts.setAtIndex(JAVA_LONG, slot, count);
    if (stages.measuresParameters()) {
      squares.setAtIndex(
          JAVA_DOUBLE, (long) slot * ParameterSquares.WORDS + ParameterSquares.UPDATED, 1);
    }
    return count;
  }

  void clearSquares() {
    squares.fill((byte) 0);
  }

  void addSquares(int slot, double[] sums, int first) {
    for (int i = 0; i < ParameterSquares.SUMS; i++) {
      long at = (long) slot * ParameterSquares.WORDS + i;
      squares.setAtIndex(JAVA_DOUBLE, at, squares.getAtIndex(JAVA_DOUBLE, at) + sums[first + i]);
    }
  }

  void setRate(int group, double rate) {
    rates[group] = rate;
  }

  void setGradientScale(double scale) {
    gradientScale = scale;
  }

  /**
   * Returns a version number, which changes whenever the rates, {@link #unscale()} or {@link
   * #clipFactor()} may have.
   */
  long version() {
    return version;
  }

  double rate(int group) {
    return rates[group] * factor;
  }

  float unscale() {
    return unscale;
  }

  float clipFactor() {
    return clipFactor;
  }

  long seed() {
    return get(Control.SEED);
  }

  private long get(long offset) {
    return control.get(JAVA_LONG, offset);
  }
}
