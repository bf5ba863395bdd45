package dev.descent;

import dev.descent.internal.settings.Records;
import dev.descent.internal.settings.Require;

/**
 * Gradient descent with momentum (Polyak, 1964).
 *
 * <pre>
 * v = μv + g
 * θ −= λv
 * </pre>
 *
 * <p>Weight decay is g += wθ.
 */
public record Momentum(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double momentum,
    double dampening,
    boolean learningRateInVelocity)
    implements Rule.Typed<Momentum>, Options.HeavyBall<Momentum> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#momentum}.
   */
  @Deprecated
  public Momentum {
    Require.basics(learningRate, weightDecay);
    Require.fraction("momentum", momentum);
    Require.fraction("dampening", dampening);
  }

  /** Returns the form v = μv + (1 − dampening)g. The first step still sets v = g. */
  public Momentum withDampening(double dampening) {
    return Records.with(this, "dampening", dampening);
  }
}
