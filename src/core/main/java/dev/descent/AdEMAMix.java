package dev.descent;

import dev.descent.internal.settings.Records;
import dev.descent.internal.settings.Require;

/**
 * AdEMAMix (Pagliardini, Ablin and Grangier, 2024): {@link AdamW} with a second, slow average s of
 * the gradients, which has no bias correction.
 *
 * <pre>
 * s = β₃s + (1 − β₃)g
 * θ −= λ ((m / (1 − β₁ᵗ) + αs) / (√(v / (1 − β₂ᵗ)) + ε) + wθ)
 * </pre>
 *
 * <p>α is 5 by default, as in optax. In its authors' PyTorch code it is 2.
 */
public record AdEMAMix(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double beta1,
    double beta2,
    double beta3,
    double alpha,
    double epsilon,
    boolean cautiousDecay)
    implements Rule.Typed<AdEMAMix>,
        Options.HasBetas<AdEMAMix>,
        Options.HasEpsilon<AdEMAMix>,
        Options.HasCautiousDecay<AdEMAMix> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#ademamix}.
   */
  @Deprecated
  public AdEMAMix {
    Require.basics(learningRate, weightDecay);
    Require.betas(beta1, beta2);
    Require.belowOne("beta3", beta3);
    Require.nonNegative("alpha", alpha);
    Require.nonNegative("epsilon", epsilon);
  }

  /** Returns this rule with another β₃, at least 0 and below 1. */
  public AdEMAMix withBeta3(double beta3) {
    return Records.with(this, "beta3", beta3);
  }

  /** Returns this rule with another α, the weight of the slow average. */
  public AdEMAMix withAlpha(double alpha) {
    return Records.with(this, "alpha", alpha);
  }
}
