package dev.descent;

import dev.descent.internal.settings.Require;

/**
 * Adam (Kingma and Ba, 2015).
 *
 * <pre>
 * m = β₁m + (1 − β₁)g
 * v = β₂v + (1 − β₂)g²
 * θ −= λ m / (1 − β₁ᵗ) / (√(v / (1 − β₂ᵗ)) + ε)
 * </pre>
 *
 * <p>Weight decay is g += wθ.
 */
public record Adam(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double beta1,
    double beta2,
    double epsilon,
    boolean epsilonInsideRoot,
    boolean biasCorrection,
    boolean amsGrad)
    implements Rule.Typed<Adam>, Options.AdamFamily<Adam> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#adam}.
   */
  @Deprecated
  public Adam {
    Require.basics(learningRate, weightDecay);
    Require.betas(beta1, beta2);
    Require.nonNegative("epsilon", epsilon);
  }
}
