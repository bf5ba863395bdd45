package dev.descent;

import dev.descent.internal.settings.Records;
import dev.descent.internal.settings.Require;

/**
 * Averaged SGD (Polyak and Juditsky, 1992), as {@code torch.optim.ASGD} defines it. With k the
 * decay, α the power and t₀ the start of averaging:
 *
 * <pre>
 * η = λ / (1 + kλ(t − 1))^α
 * θ = θ(1 − kη) − ηg
 * a += (θ − a) / max(1, t − 1 − t₀)
 * </pre>
 *
 * <p>As in PyTorch, λ is the previous step's rate. Weight decay is g += wθ. {@link
 * Optimizer#swapInAverage} puts a in place of the weights.
 */
public record Asgd(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double decay,
    double power,
    double averagingStart)
    implements Rule.Typed<Asgd> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#asgd}.
   */
  @Deprecated
  public Asgd {
    Require.basics(learningRate, weightDecay);
    Require.nonNegative("decay", decay);
    Require.fraction("power", power);
    Require.nonNegative("averagingStart", averagingStart);
  }

  /** Returns this rule with another k, which is PyTorch's {@code lambd}. */
  public Asgd withDecay(double decay) {
    return Records.with(this, "decay", decay);
  }

  /** Returns this rule with another α, from 0 to 1. */
  public Asgd withPower(double power) {
    return Records.with(this, "power", power);
  }

  /** Returns this rule with another t₀. Until that step, the average is the weight. */
  public Asgd withAveragingStart(double averagingStart) {
    return Records.with(this, "averagingStart", averagingStart);
  }
}
