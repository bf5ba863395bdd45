package dev.descent.internal.cpu;

import dev.descent.internal.cpu.frame.Coefficients;
import dev.descent.internal.cpu.frame.CompiledPasses;
import dev.descent.internal.cpu.frame.LoopSignature;
import dev.descent.internal.plan.RateHistory;

/**
 * A rule's compiled loops with its present settings. It caches the coefficients, which neighbouring
 * tensors share while their rates and step counts agree.
 */
final class PreparedRule {
  final LoopSignature signature;
  final CompiledPasses passes;
  final Coefficients coefficients;

  private float[] shared = new float[0];
  private long sharedVersion = -1;
  private long sharedStep;
  private double sharedRate;
  private RateHistory sharedHistory = new RateHistory();
  private int sharedIndex;

  PreparedRule(LoopSignature signature, CompiledPasses passes, Coefficients coefficients) {
    this.coefficients = coefficients;
    this.signature = signature;
    this.passes = passes;
  }

  /**
   * Returns the coefficients for a step: an earlier tensor's if they apply, or else {@code own},
   * filled in. A later tensor's are never reused, since they date from the norm's pass and it is
   * about to overwrite them.
   */
  float[] coefficients(CpuSlot tensor, float[] own, long step, CpuCounters counters) {
    double rate = counters.rate(tensor.slot().group());
    if (sharedVersion != counters.version()
        || sharedIndex >= tensor.index()
        || sharedStep != step
        || sharedRate != rate
        || !sharedHistory.agreesWith(tensor.history)) {
      coefficients.evaluate(
          own, rate, step, tensor.history, counters.unscale(), counters.clipFactor());
      shared = own;
      sharedVersion = counters.version();
      sharedStep = step;
      sharedRate = rate;
      sharedHistory = tensor.history;
      sharedIndex = tensor.index();
    }
    return shared;
  }
}
