package dev.descent;

import dev.descent.internal.settings.Records;
import dev.descent.internal.settings.Require;

/**
 * {@link Adam} with Nesterov momentum (Dozat, 2016). With ψ the momentum decay:
 *
 * <pre>
 * μ(t) = β₁(1 − 0.96^(tψ) / 2),  Π(t) = μ(1) ⋯ μ(t)
 * m̂ = μ(t + 1) m / (1 − Π(t + 1)) + (1 − μ(t)) g / (1 − Π(t))
 * θ −= λm̂ / (√(v / (1 − β₂ᵗ)) + ε)
 * </pre>
 */
public record NAdam(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double beta1,
    double beta2,
    double epsilon,
    boolean decoupledWeightDecay,
    double momentumDecay,
    boolean cautiousDecay)
    implements Rule.Typed<NAdam>,
        Options.HasBetas<NAdam>,
        Options.HasEpsilon<NAdam>,
        Options.HasDecayChoice<NAdam> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#nadam}.
   */
  @Deprecated
  public NAdam {
    Require.basics(learningRate, weightDecay);
    Require.betas(beta1, beta2);
    Require.decoupledIfCautious(decoupledWeightDecay, cautiousDecay);
    Require.nonNegative("epsilon", epsilon);
    Require.nonNegative("momentumDecay", momentumDecay);
  }

  /** Returns this rule with another ψ. */
  public NAdam withMomentumDecay(double momentumDecay) {
    return Records.with(this, "momentumDecay", momentumDecay);
  }
}
