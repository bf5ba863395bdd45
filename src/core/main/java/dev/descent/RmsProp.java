package dev.descent;

import dev.descent.internal.settings.Records;
import dev.descent.internal.settings.Require;

/**
 * RMSProp (Tieleman and Hinton, 2012).
 *
 * <pre>
 * c = ρc + (1 − ρ)g²
 * θ −= λg / (√c + ε)
 * </pre>
 *
 * <p>With momentum, v = μv + g / (√c + ε) and θ −= λv. Weight decay is g += wθ.
 */
public record RmsProp(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double rho,
    double epsilon,
    boolean epsilonInsideRoot,
    boolean centered,
    double momentum)
    implements Rule.Typed<RmsProp>,
        Options.HasRho<RmsProp>,
        Options.HasRoot<RmsProp>,
        Options.HasMomentum<RmsProp> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#rmsprop}.
   */
  @Deprecated
  public RmsProp {
    Require.basics(learningRate, weightDecay);
    Require.fraction("rho", rho);
    Require.nonNegative("epsilon", epsilon);
    Require.fraction("momentum", momentum);
  }

  /** Returns the form whose c is the gradient's variance about its running mean (Graves, 2013). */
  public RmsProp withCentering() {
    return Records.with(this, "centered", true);
  }
}
