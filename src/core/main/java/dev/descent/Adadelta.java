package dev.descent;

import dev.descent.internal.settings.Require;

/**
 * Adadelta (Zeiler, 2012).
 *
 * <pre>
 * c = ρc + (1 − ρ)g²
 * d = g √(Δ + ε) / √(c + ε)
 * θ −= λd
 * Δ = ρΔ + (1 − ρ)d²
 * </pre>
 *
 * <p>Weight decay is g += wθ.
 */
public record Adadelta(
    double learningRate, double weightDecay, boolean maximize, double rho, double epsilon)
    implements Rule.Typed<Adadelta>, Options.HasRho<Adadelta>, Options.HasEpsilon<Adadelta> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#adadelta}.
   */
  @Deprecated
  public Adadelta {
    Require.basics(learningRate, weightDecay);
    Require.fraction("rho", rho);
    Require.nonNegative("epsilon", epsilon);
  }
}
