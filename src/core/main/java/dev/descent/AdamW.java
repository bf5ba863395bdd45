package dev.descent;

import dev.descent.internal.settings.Require;

/** {@link Adam} with decoupled weight decay, θ ×= 1 − λw (Loshchilov and Hutter, 2019). */
public record AdamW(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double beta1,
    double beta2,
    double epsilon,
    boolean epsilonInsideRoot,
    boolean biasCorrection,
    boolean amsGrad,
    boolean cautiousDecay)
    implements Rule.Typed<AdamW>, Options.AdamFamily<AdamW>, Options.HasCautiousDecay<AdamW> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#adamW}.
   */
  @Deprecated
  public AdamW {
    Require.basics(learningRate, weightDecay);
    Require.betas(beta1, beta2);
    Require.nonNegative("epsilon", epsilon);
  }
}
