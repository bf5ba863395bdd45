package dev.descent;

import static dev.descent.internal.settings.Records.with;

/** Options that several rules share. {@code R} is the rule's own type, so that calls chain. */
public final class Options {
  private Options() {}

  /** A rule with a velocity. */
  public interface HasMomentum<R extends Rule> {
    /** Returns μ, the share of the velocity that each step keeps. */
    double momentum();

    /** Returns this rule with another μ, from 0 to 1. */
    default R withMomentum(double momentum) {
      return with(this, "momentum", momentum);
    }
  }

  /** Momentum and Nesterov. */
  public interface HeavyBall<R extends Rule> extends HasMomentum<R> {
    /** Returns whether the velocity holds past steps instead of past gradients. */
    boolean learningRateInVelocity();

    /**
     * Returns the textbook form v = μv − λg. Its path is the same at a constant λ, and differs
     * under a schedule, because each old gradient stays scaled by the rate of its own step.
     */
    default R withLearningRateInVelocity() {
      return with(this, "learningRateInVelocity", true);
    }
  }

  /** A rule with a running average of squares. */
  public interface HasRho<R extends Rule> {
    /** Returns ρ, the share of the average that each step keeps. */
    double rho();

    /** Returns this rule with another ρ, from 0 to 1. */
    default R withRho(double rho) {
      return with(this, "rho", rho);
    }
  }

  /** A rule with two rates of decay. */
  public interface HasBetas<R extends Rule> {
    /** Returns β₁. */
    double beta1();

    /** Returns β₂. */
    double beta2();

    /** Returns this rule with other βs, each at least 0 and below 1. */
    default R withBetas(double beta1, double beta2) {
      return with(with(this, "beta1", beta1), "beta2", beta2);
    }
  }

  /** A rule that divides. */
  public interface HasEpsilon<R extends Rule> {
    /** Returns ε, which keeps the divisor from zero. */
    double epsilon();

    /** Returns this rule with another ε, at least 0. */
    default R withEpsilon(double epsilon) {
      return with(this, "epsilon", epsilon);
    }
  }

  /** A rule that divides by √c + ε. */
  public interface HasRoot<R extends Rule> extends HasEpsilon<R> {
    /** Returns whether the divisor is √(c + ε). */
    boolean epsilonInsideRoot();

    /**
     * Returns the form that divides by √(c + ε). With ε 1e-8 that is a floor of 1e-4, so it is a
     * different optimizer.
     */
    default R withEpsilonInsideRoot() {
      return with(this, "epsilonInsideRoot", true);
    }
  }

  /** Adam and AdamW. */
  public interface AdamFamily<R extends Rule> extends HasBetas<R>, HasRoot<R> {
    /** Returns whether the moments are divided by 1 − βᵗ. */
    boolean biasCorrection();

    /** Returns whether the divisor uses the largest second moment so far. */
    boolean amsGrad();

    /** Returns the form that uses the moments as they are. Its first steps are too long. */
    default R withoutBiasCorrection() {
      return with(this, "biasCorrection", false);
    }

    /** Returns AMSGrad (Reddi, Kale and Kumar, 2018), which holds one more state. */
    default R withAmsGrad() {
      return with(this, "amsGrad", true);
    }
  }

  /** A rule with decoupled weight decay. */
  public interface HasCautiousDecay<R extends Rule> {
    /** Returns whether decay spares the weights that the rule moves away from zero. */
    boolean cautiousDecay();

    /**
     * Returns the form with cautious weight decay (Chen et al., 2025). Where the rule's own step is
     * θ −= u, decay acts only if uθ ≥ 0, so that it never works against that step.
     */
    default R withCautiousDecay() {
      return with(this, "cautiousDecay", true);
    }
  }

  /** A rule that can decay weights either way. */
  public interface HasDecayChoice<R extends Rule> extends HasCautiousDecay<R> {
    /** Returns whether decay is θ ×= 1 − λw instead of g += wθ. */
    boolean decoupledWeightDecay();

    /** Returns the form that decays weights as AdamW does. */
    default R withDecoupledWeightDecay() {
      return with(this, "decoupledWeightDecay", true);
    }

    /** Also makes the decay decoupled. */
    @Override
    default R withCautiousDecay() {
      return with(withDecoupledWeightDecay(), "cautiousDecay", true);
    }
  }
}
