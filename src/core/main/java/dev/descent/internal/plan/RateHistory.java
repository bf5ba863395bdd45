package dev.descent.internal.plan;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;

import dev.descent.DType;
import java.lang.foreign.MemorySegment;

/**
 * What a rule that averages its iterates needs to know of one parameter's past learning rates. It
 * lies in a buffer of three doubles, which this class reads on the CPU. Mirrors terms.cuh.
 */
public final class RateHistory {
  public static final BufferSpec BUFFER = new BufferSpec("rateHistory", DType.F64, 3);

  private static final int LATEST_RATE = 0;
  private static final int LARGEST_RATE = 1;
  private static final int WEIGHTED_STEPS = 2;

  private double previousRate;
  private double weightedSteps;

  /**
   * Records a step. If the buffer is empty, as after importing state from another library, the rate
   * is assumed to have been constant.
   */
  public void advance(MemorySegment buffer, double rate, long step) {
    boolean isEmpty = step == 1 || buffer.getAtIndex(JAVA_DOUBLE, WEIGHTED_STEPS) == 0;
    previousRate = isEmpty ? rate : buffer.getAtIndex(JAVA_DOUBLE, LATEST_RATE);
    double largest = isEmpty ? rate : buffer.getAtIndex(JAVA_DOUBLE, LARGEST_RATE);
    double earlier = isEmpty ? step - 1.0 : buffer.getAtIndex(JAVA_DOUBLE, WEIGHTED_STEPS);
    double ratio = rate > largest ? largest / rate : 1;
    weightedSteps = earlier * ratio * ratio + 1;
    buffer.setAtIndex(JAVA_DOUBLE, LATEST_RATE, rate);
    buffer.setAtIndex(JAVA_DOUBLE, LARGEST_RATE, rate > largest ? rate : largest);
    buffer.setAtIndex(JAVA_DOUBLE, WEIGHTED_STEPS, weightedSteps);
  }

  /** Returns the rate of the step before this one, or in the first step its own. */
  public double previousRate() {
    return previousRate;
  }

  /**
   * Returns Σa / a, where each step's a is the square of the largest rate until then. At a constant
   * rate that is the step count.
   */
  public double weightedSteps() {
    return weightedSteps;
  }

  public boolean agreesWith(RateHistory other) {
    return previousRate == other.previousRate && weightedSteps == other.weightedSteps;
  }
}
