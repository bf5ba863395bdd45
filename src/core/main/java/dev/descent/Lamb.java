package dev.descent;

import dev.descent.internal.settings.Require;

/**
 * LAMB (You et al., 2020): {@link Adam} with a step in proportion to each tensor's norm.
 *
 * <pre>
 * r = m / (1 − β₁ᵗ) / (√(v / (1 − β₂ᵗ)) + ε) + wθ
 * θ −= λr ‖θ‖ / ‖r‖
 * </pre>
 *
 * <p>The ratio is 1 where either norm is 0.
 */
public record Lamb(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double beta1,
    double beta2,
    double epsilon)
    implements Rule.Typed<Lamb>, Options.HasBetas<Lamb>, Options.HasEpsilon<Lamb> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#lamb}.
   */
  @Deprecated
  public Lamb {
    Require.basics(learningRate, weightDecay);
    Require.betas(beta1, beta2);
    Require.nonNegative("epsilon", epsilon);
  }
}
