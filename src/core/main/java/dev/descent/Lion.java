package dev.descent;

import dev.descent.internal.settings.Require;

/**
 * Lion (Chen et al., 2023).
 *
 * <pre>
 * θ −= λ (sign(β₁m + (1 − β₁)g) + wθ)
 * m = β₂m + (1 − β₂)g
 * </pre>
 */
public record Lion(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double beta1,
    double beta2,
    boolean cautiousDecay)
    implements Rule.Typed<Lion>, Options.HasBetas<Lion>, Options.HasCautiousDecay<Lion> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#lion}.
   */
  @Deprecated
  public Lion {
    Require.basics(learningRate, weightDecay);
    Require.betas(beta1, beta2);
  }
}
