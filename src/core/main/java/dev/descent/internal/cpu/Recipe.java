package dev.descent.internal.cpu;

import dev.descent.internal.cpu.frame.Passes;
import dev.descent.internal.cpu.frame.Variant;

/**
 * A variant's loops, and the coefficients that one group's tensors share while their counts agree.
 */
final class Recipe {
  final Variant variant;
  final Passes passes;

  private final int group;
  private float[] shared = new float[0];
  private long sharedRound = -1;
  private long sharedStep;

  Recipe(int group, Variant variant, Passes passes) {
    this.group = group;
    this.variant = variant;
    this.passes = passes;
  }

  /** Returns the coefficients at a step count: those of the last tensor, or else {@code own}. */
  float[] coefficients(float[] own, long step, CpuCounters counters) {
    if (sharedRound != counters.round() || sharedStep != step) {
      float clip = counters.clipFactor();
      float rescale = variant.layout().rule().rule().maximize() ? -clip : clip;
      double rate = counters.rate(group);
      passes.coefficients().evaluate(own, rate, step, counters.unscale(), rescale);
      shared = own;
      sharedRound = counters.round();
      sharedStep = step;
    }
    return shared;
  }
}
