package dev.descent;

import dev.descent.internal.settings.Require;

/**
 * {@link Adam} with a rectified variance (Liu et al., 2020).
 *
 * <pre>
 * ρ∞ = 2 / (1 − β₂) − 1,  ρ = ρ∞ − 2tβ₂ᵗ / (1 − β₂ᵗ)
 * r = √((ρ − 4)(ρ − 2)ρ∞ / ((ρ∞ − 4)(ρ∞ − 2)ρ))
 * θ −= λ m / (1 − β₁ᵗ) × (ρ &gt; 5 ? r √(1 − β₂ᵗ) / (√v + ε) : 1)
 * </pre>
 */
public record RAdam(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double beta1,
    double beta2,
    double epsilon,
    boolean decoupledWeightDecay,
    boolean cautiousDecay)
    implements Rule.Typed<RAdam>,
        Options.HasBetas<RAdam>,
        Options.HasEpsilon<RAdam>,
        Options.HasDecayChoice<RAdam> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#radam}.
   */
  @Deprecated
  public RAdam {
    Require.basics(learningRate, weightDecay);
    Require.betas(beta1, beta2);
    Require.decoupledIfCautious(decoupledWeightDecay, cautiousDecay);
    Require.nonNegative("epsilon", epsilon);
  }
}
