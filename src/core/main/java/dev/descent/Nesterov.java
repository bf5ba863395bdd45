package dev.descent;

import dev.descent.internal.settings.Require;

/**
 * Nesterov's accelerated gradient, in the form of Sutskever et al. (2013).
 *
 * <pre>
 * v = μv + g
 * θ −= λ(g + μv)
 * </pre>
 *
 * <p>The stored weight is the look-ahead point, where the method takes its gradient. Weight decay
 * is g += wθ.
 */
public record Nesterov(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double momentum,
    boolean learningRateInVelocity)
    implements Rule.Typed<Nesterov>, Options.HeavyBall<Nesterov> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#nesterov}.
   */
  @Deprecated
  public Nesterov {
    Require.basics(learningRate, weightDecay);
    Require.fraction("momentum", momentum);
  }
}
