package dev.descent.internal.cpu;

import dev.descent.internal.cpu.frame.Coefficients;
import dev.descent.internal.cpu.frame.Passes;
import dev.descent.internal.cpu.frame.Variant;
import dev.descent.internal.plan.RateHistory;

/**
 * A variant's loops, and the coefficients that neighbouring tensors share while their rates and
 * counts agree.
 */
final class Recipe {
  final Variant variant;
  final Passes passes;
  final Coefficients coefficients;

  private float[] shared = new float[0];
  private long sharedRound = -1;
  private long sharedStep;
  private double sharedRate;
  private RateHistory sharedHistory = new RateHistory();
  private int sharedIndex;

  Recipe(Variant variant, Passes passes, Coefficients coefficients) {
    this.coefficients = coefficients;
    this.variant = variant;
    this.passes = passes;
  }

  /**
   * Returns the coefficients at a step count: those of an earlier tensor, or else {@code own}. A
   * later tensor's are left from the norm's pass, and it is about to overwrite them.
   */
  float[] coefficients(CpuSlot tensor, float[] own, long step, CpuCounters counters) {
    double rate = counters.rate(tensor.slot().group());
    if (sharedRound != counters.round()
        || sharedIndex >= tensor.index()
        || sharedStep != step
        || sharedRate != rate
        || !sharedHistory.agreesWith(tensor.history)) {
      coefficients.evaluate(
          own, rate, step, tensor.history, counters.unscale(), counters.clipFactor());
      shared = own;
      sharedRound = counters.round();
      sharedStep = step;
      sharedRate = rate;
      sharedHistory = tensor.history;
      sharedIndex = tensor.index();
    }
    return shared;
  }
}
