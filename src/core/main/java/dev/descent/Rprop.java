package dev.descent;

import dev.descent.internal.settings.Require;

/**
 * Resilient backpropagation (Riedmiller and Braun, 1993), as {@code torch.optim.Rprop} defines it.
 * It is meant for full batches. Each element has a step size Δ, and s is its previous sign:
 *
 * <pre>
 * Δ ×= growth if sg &gt; 0, or shrinkage if sg &lt; 0; then Δ is kept within its limits
 * s = 0 if sg &lt; 0, or else sign(g)
 * θ −= Δs
 * </pre>
 *
 * <p>Δ starts at the first step's λ. Later rates, and so a schedule, have no effect. Weight decay
 * is g += wθ.
 */
public record Rprop(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double shrinkage,
    double growth,
    double minStep,
    double maxStep)
    implements Rule.Typed<Rprop> {
  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#rprop}.
   */
  @Deprecated
  public Rprop {
    Require.basics(learningRate, weightDecay);
    Require.that(shrinkage > 0 && shrinkage < 1, "shrinkage", shrinkage, "above 0 and below 1");
    Require.that(growth > 1 && growth <= Float.MAX_VALUE, "growth", growth, "finite and above 1");
    Require.that(minStep >= 1e-30, "minStep", minStep, "at least 1e-30");
    Require.finite("maxStep", maxStep);
    Require.that(maxStep >= minStep, "maxStep", maxStep, "at least minStep, " + minStep);
  }

  /** Returns this rule with other factors on Δ, which are PyTorch's {@code etas}. */
  public Rprop withFactors(double shrinkage, double growth) {
    return new Rprop(learningRate, weightDecay, maximize, shrinkage, growth, minStep, maxStep);
  }

  /** Returns this rule with other limits on Δ, which are PyTorch's {@code step_sizes}. */
  public Rprop withStepLimits(double minStep, double maxStep) {
    return new Rprop(learningRate, weightDecay, maximize, shrinkage, growth, minStep, maxStep);
  }
}
