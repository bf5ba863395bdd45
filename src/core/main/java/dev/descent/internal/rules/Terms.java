package dev.descent.internal.rules;

import dev.descent.Options;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.plan.RuleSpec;

/** Terms that several formulas share. Mirrors terms.cuh. */
public final class Terms {
  private Terms() {}

  /** Returns βᵗ by squaring, which gives the same bits on every back end. */
  static double power(double base, long exponent) {
    double result = 1;
    for (; exponent > 0; exponent >>= 1, base *= base) {
      if ((exponent & 1) != 0) {
        result *= base;
      }
    }
    return result;
  }

  /** Returns 1 − βᵗ. */
  public static double correction(double beta, long step) {
    return 1 - power(beta, step);
  }

  /** Returns −1, 0 or 1. A NaN gives 0. */
  static Floats sign(Floats x) {
    Floats zero = x.constant(0);
    return zero.blend(x.constant(1), zero.lt(x)).blend(x.constant(-1), x.lt(zero));
  }

  /** Returns weight × x², which overflows only if the result does. */
  static Floats weightedSquare(Floats weight, Floats x) {
    Floats size = x.abs().maxOfPositive(x.constant(RuleSpec.LEAST_SQUARED));
    return weight.mul(size).mul(size);
  }

  /** Returns x², with the floor of {@link #weightedSquare}. */
  public static Floats flooredSquare(Floats x) {
    return weightedSquare(x.constant(1), x);
  }

  /** Returns β × mean + (1 − β) × x. */
  static Floats mix(Element e, double beta, Floats mean, Floats x) {
    return e.constant(beta).mul(mean).add(e.constant(1 - beta).mul(x));
  }

  /** Updates a moving average of x, and returns its new value. */
  static Floats average(Element e, String state, double beta, Floats x) {
    return e.store(state, mix(e, beta, e.state(state), x));
  }

  /** Updates a moving average of x², and returns its new value. */
  static Floats averageSquare(Element e, String state, double beta, Floats x) {
    Floats kept = e.constant(beta).mul(e.state(state));
    return e.store(state, kept.add(weightedSquare(e.constant(1 - beta), x)));
  }

  /**
   * Sets a state to the larger of two magnitudes, and returns it. A NaN of either sign propagates
   * to the guard.
   */
  static Floats peak(Element e, String state, Floats kept, Floats fresh) {
    return e.store(state, kept.abs().maxOfPositive(fresh.abs()));
  }

  /** Returns √c + ε or √(c + ε), as the rule chooses. */
  static Floats root(Element e, Options.HasRoot<?> rule, Floats cache) {
    Floats epsilon = e.constant(rule.epsilon());
    return rule.epsilonInsideRoot() ? cache.add(epsilon).sqrt() : cache.sqrt().add(epsilon);
  }
}
