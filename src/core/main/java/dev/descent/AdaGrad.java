package dev.descent;

import dev.descent.internal.settings.Records;
import dev.descent.internal.settings.Require;

/**
 * AdaGrad (Duchi, Hazan and Singer, 2011).
 *
 * <pre>
 * c += g²
 * θ −= λg / (√c + ε)
 * </pre>
 *
 * <p>Weight decay is g += wθ.
 */
public record AdaGrad(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double epsilon,
    boolean epsilonInsideRoot,
    double initialAccumulator,
    double learningRateDecay,
    boolean rowWise)
    implements Rule.Typed<AdaGrad>, Options.HasRoot<AdaGrad> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#adagrad}.
   */
  @Deprecated
  public AdaGrad {
    Require.basics(learningRate, weightDecay);
    Require.nonNegative("epsilon", epsilon);
    Require.nonNegative("initialAccumulator", initialAccumulator);
    Require.nonNegative("learningRateDecay", learningRateDecay);
  }

  /**
   * Returns the form for {@linkplain Parameter#sparse sparse tables} that keeps one c for each row,
   * and adds the row's mean of g² to it. It refuses a dense gradient.
   */
  public AdaGrad withRowWiseCache() {
    return Records.with(this, "rowWise", true);
  }

  /** Returns this rule with c starting at the given value. */
  public AdaGrad withInitialAccumulator(double initialAccumulator) {
    return Records.with(this, "initialAccumulator", initialAccumulator);
  }

  /** Returns this rule with λ divided by 1 + (t − 1) × learningRateDecay. */
  public AdaGrad withLearningRateDecay(double learningRateDecay) {
    return Records.with(this, "learningRateDecay", learningRateDecay);
  }
}
