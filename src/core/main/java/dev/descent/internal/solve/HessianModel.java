package dev.descent.internal.solve;

import org.jspecify.annotations.Nullable;

/** What tells the methods apart: a model of the curvature, and the step to that model's minimum. */
interface HessianModel<V> {
  /**
   * The step that led to the present point.
   *
   * @param change s as its position and y as its gradient. A model may overwrite or trade them
   * @param multiple s as a multiple of the direction that was last proposed
   * @param slope gᵀs, with the gradient at the start of the step
   */
  record Step<V>(Point<V> change, double multiple, double slope) {
    /**
     * Returns whether the pair shows positive curvature that the working type can invert. Both
     * sides of the comparison scale alike with f and with x.
     */
    boolean isUsable(double sy, Space<V> space) {
      return sy > space.epsilon() * -slope
          && Double.isFinite(sy)
          && Double.isFinite(space.round(1 / sy));
    }
  }

  /**
   * Learns from the last step, if there is one, and fills {@code out} with the next.
   *
   * @return false if there is no model yet, and {@code out} means nothing
   */
  boolean propose(Point<V> at, V gradient, @Nullable Step<V> last, V out);

  /** Drops what earlier steps have taught. */
  default void restart() {}

  /** Returns whether the model is too small to learn the variables' scales by itself. */
  default boolean needsUnits() {
    return false;
  }

  /** Returns whether {@link #propose} takes the gradient and the step, and gives out, in units. */
  default boolean worksInUnits() {
    return true;
  }

  /**
   * Returns Σ Hᵢᵢxᵢ² if the last proposal solved Hd = -g for the user's own positive definite H,
   * and otherwise NaN.
   */
  default double exactSensitivity(V x) {
    return Double.NaN;
  }

  /** Fills {@code out} with a direction in which f curves down, if one can be found. */
  default boolean negativeCurvature(Point<V> at, V out) {
    return false;
  }

  /** Returns c₂ of the strong Wolfe conditions: the share of the slope that may remain. */
  default double curvatureConstant() {
    return 0.9;
  }
}
