package dev.descent.solve;

import static java.util.Objects.requireNonNull;

import java.util.function.ToDoubleFunction;

/** A smooth function of an array, with its gradient. */
@FunctionalInterface
public interface Objective {
  /**
   * Returns the value at {@code x} and fills the gradient. Outside the function's domain, return
   * NaN or +∞, and the solver tries a shorter step.
   *
   * @param x the solver's own array: do not change it or keep it
   * @param gradient holds zeros on entry
   */
  double evaluate(double[] x, double[] gradient);

  /**
   * Returns an objective whose gradient comes from central differences, at about 2n calls of the
   * function each. The steps adapt to each variable's scale, and stay within a solver's bounds. A
   * solver counts each call as an evaluation. Both need the solver to be given this very object, so
   * add any further term inside {@code function}.
   *
   * @param function must not change its argument or keep it
   */
  static Objective numeric(ToDoubleFunction<double[]> function) {
    return new NumericObjective(requireNonNull(function, "function"), null);
  }
}
