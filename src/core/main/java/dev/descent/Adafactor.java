package dev.descent;

import dev.descent.internal.settings.Records;
import dev.descent.internal.settings.Require;

/**
 * Adafactor (Shazeer and Stern, 2018), as {@code torch.optim.Adafactor} defines it. In place of a
 * second moment for each element, it keeps one for each row and column of the last two axes.
 *
 * <pre>
 * b = t^−decayRate
 * R = (1 − b)R + b × the row means of g²,  and C likewise for the columns
 * V = RC / max(mean R, ε),  or for a vector V = (1 − b)V + bg²
 * U = g / max(√V, ε)
 * α = max(minimumScale, RMS(θ)) × min(λ, 1 / √t)
 * θ −= αU / max(1, RMS(U) / clipThreshold) + λwθ
 * </pre>
 *
 * @param decayRate PyTorch's {@code beta2_decay}, negated
 * @param epsilon PyTorch's {@code eps[0]}
 * @param minimumScale PyTorch's {@code eps[1]}
 * @param clipThreshold PyTorch's {@code d}
 * @param t5Form see {@link #withT5Form}
 */
public record Adafactor(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double decayRate,
    double epsilon,
    double minimumScale,
    double clipThreshold,
    boolean t5Form,
    boolean cautiousDecay)
    implements Rule.Typed<Adafactor>,
        Options.HasEpsilon<Adafactor>,
        Options.HasCautiousDecay<Adafactor> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#adafactor}.
   */
  @Deprecated
  public Adafactor {
    Require.basics(learningRate, weightDecay);
    Require.nonNegative("decayRate", decayRate);
    Require.nonNegative("epsilon", epsilon);
    Require.nonNegative("minimumScale", minimumScale);
    Require.positive("clipThreshold", clipThreshold);
  }

  /** Returns this rule with another exponent, at least 0. With a larger one it forgets less. */
  public Adafactor withDecayRate(double decayRate) {
    return Records.with(this, "decayRate", decayRate);
  }

  /** Returns this rule with another lower bound on RMS(θ), so that a weight of zeros moves. */
  public Adafactor withMinimumScale(double minimumScale) {
    return Records.with(this, "minimumScale", minimumScale);
  }

  /** Returns this rule with another limit on RMS(U), above 0. */
  public Adafactor withClipThreshold(double clipThreshold) {
    return Records.with(this, "clipThreshold", clipThreshold);
  }

  /**
   * Returns the form that fine-tunes T5: {@code transformers.Adafactor} with {@code
   * scale_parameter} and {@code relative_step} off. There α = λ, and ε is added to g² instead of
   * being a lower bound. This sets ε to 1e-30.
   */
  public Adafactor withT5Form() {
    return Records.with(withEpsilon(1e-30), "t5Form", true);
  }
}
