package dev.descent;

import dev.descent.internal.settings.Records;
import dev.descent.internal.settings.Require;
import java.util.Objects;

/**
 * Muon (Jordan et al., 2024), as {@code torch.optim.Muon} defines it. For matrices only.
 *
 * <pre>
 * v = μv + (1 − μ)g
 * X = μv + (1 − μ)g,  or v without Nesterov momentum
 * X /= max(‖X‖, ε), then Newton-Schulz steps in bf16
 * θ −= λ (adjustment × X + wθ)
 * </pre>
 */
public record Muon(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double momentum,
    boolean nesterov,
    double epsilon,
    NewtonSchulz newtonSchulz,
    RateAdjustment rateAdjustment)
    implements Rule.Typed<Muon>, Options.HasMomentum<Muon>, Options.HasEpsilon<Muon> {
  /** Checks the settings. */
  public Muon {
    Require.basics(learningRate, weightDecay);
    Require.fraction("momentum", momentum);
    Require.positive("epsilon", epsilon);
  }

  /** Returns the form that orthogonalizes the velocity itself. */
  public Muon withoutNesterov() {
    return Records.with(this, "nesterov", false);
  }

  /** Returns this rule with other coefficients for the Newton-Schulz iteration. */
  public Muon withNewtonSchulzCoefficients(double a, double b, double c) {
    return Records.with(this, "newtonSchulz", new NewtonSchulz(a, b, c, newtonSchulz.steps()));
  }

  /** Returns this rule with another number of Newton-Schulz steps, below 100. */
  public Muon withNewtonSchulzSteps(int steps) {
    return Records.with(
        this, "newtonSchulz", Records.<NewtonSchulz>with(newtonSchulz, "steps", steps));
  }

  /** Returns this rule with another way to fit the rate to a matrix's shape. */
  public Muon withRateAdjustment(RateAdjustment rateAdjustment) {
    return Records.with(this, "rateAdjustment", Objects.requireNonNull(rateAdjustment));
  }

  /** The iteration X = aX + (bA + cA²)X with A = XXᵀ, which takes singular values towards 1. */
  public record NewtonSchulz(double a, double b, double c, int steps) {
    /** Checks the settings. */
    public NewtonSchulz {
      Require.finite("a", a);
      Require.finite("b", b);
      Require.finite("c", c);
      Require.between("steps", steps, 0, 99);
    }
  }

  /** A factor on the learning rate that depends on a matrix's shape. */
  public enum RateAdjustment {
    /** √max(1, rows / columns). */
    ORIGINAL,
    /** 0.2 √max(rows, columns), which lets Muon share AdamW's rate and decay. */
    MATCH_RMS_ADAMW;

    /** Returns the factor for a matrix. */
    public double factor(long rows, long columns) {
      return switch (this) {
        case ORIGINAL -> Math.sqrt(Math.max(1, (double) rows / columns));
        case MATCH_RMS_ADAMW -> 0.2 * Math.sqrt((double) Math.max(rows, columns));
      };
    }
  }
}
