package dev.descent;

import dev.descent.internal.settings.Require;

/**
 * Adamax (Kingma and Ba, 2015), with ε where PyTorch puts it.
 *
 * <pre>
 * m = β₁m + (1 − β₁)g
 * u = max(β₂u, |g| + ε)
 * θ −= λ m / (1 − β₁ᵗ) / u
 * </pre>
 *
 * <p>Weight decay is g += wθ.
 */
public record Adamax(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double beta1,
    double beta2,
    double epsilon)
    implements Rule.Typed<Adamax>, Options.HasBetas<Adamax>, Options.HasEpsilon<Adamax> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#adamax}.
   */
  @Deprecated
  public Adamax {
    Require.basics(learningRate, weightDecay);
    Require.betas(beta1, beta2);
    Require.nonNegative("epsilon", epsilon);
  }
}
