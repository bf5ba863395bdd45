package dev.descent;

import dev.descent.internal.settings.Require;

/**
 * Schedule-free AdamW (Defazio et al., 2024). It needs a warm-up, but no decay of the rate.
 *
 * <p>The weight is y, where gradients are taken. It lies between the iterate z, which starts as y,
 * and the average x of the iterates. With a the square of the largest rate so far:
 *
 * <pre>
 * u = g / (√(v / (1 − β₂ᵗ)) + ε) + wy
 * z −= λu
 * x += (z − x) a / Σa
 * y = β₁x + (1 − β₁)z
 * </pre>
 *
 * <p>The trained model is x, which {@link Optimizer#swapInAverage} puts in place of the weights.
 * Only v and z − y are stored, since x follows from those and y. A new β₁ therefore moves x, so
 * keep β₁ for the whole run.
 */
public record ScheduleFreeAdamW(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double beta1,
    double beta2,
    double epsilon)
    implements Rule.Typed<ScheduleFreeAdamW>,
        Options.HasBetas<ScheduleFreeAdamW>,
        Options.HasEpsilon<ScheduleFreeAdamW> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link
   *     Rule#scheduleFreeAdamW}.
   */
  @Deprecated
  public ScheduleFreeAdamW {
    Require.basics(learningRate, weightDecay);
    Require.betas(beta1, beta2);
    Require.positive("beta1", beta1);
    Require.nonNegative("epsilon", epsilon);
  }
}
