package dev.descent;

import dev.descent.internal.settings.Require;

/** Gradient descent: θ −= λg. Weight decay is g += wθ. */
public record Sgd(double learningRate, double weightDecay, boolean maximize)
    implements Rule.Typed<Sgd> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#sgd}.
   */
  @Deprecated
  public Sgd {
    Require.basics(learningRate, weightDecay);
  }
}
