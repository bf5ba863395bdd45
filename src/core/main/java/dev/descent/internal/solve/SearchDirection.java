package dev.descent.internal.solve;

import dev.descent.internal.solve.HessianModel.Step;
import org.jspecify.annotations.Nullable;

/** The line to search: the method's own step, or steepest descent where it has none. */
final class SearchDirection<V> {
  private final Space<V> space;
  private final HessianModel<V> model;
  private final Scaling<V> scaling;
  private final @Nullable ActiveSet<V> box;
  private final Point<V> at;
  private final V vector;
  private double slope;
  private boolean fromModel;

  SearchDirection(Evaluator<V> evaluator, HessianModel<V> model, Scaling<V> scaling, Point<V> at) {
    this.model = model;
    this.scaling = scaling;
    this.at = at;
    space = evaluator.space();
    box = evaluator.box();
    vector = space.allocate();
  }

  /** Returns d. Whoever changes it calls {@link #adopt} next. */
  V vector() {
    return vector;
  }

  /** Returns gᵀd. */
  double slope() {
    return slope;
  }

  boolean isFromModel() {
    return fromModel;
  }

  /**
   * Sets a direction whose slope is below zero, if rounding allows one.
   *
   * @param decrease by how much a step of steepest descent should promise to lower f
   */
  void compute(@Nullable Step<V> last, double decrease) {
    if (scaling.propose(model, at, at.gradient, last, vector)) {
      adopt();
      fromModel = slope < 0 && Double.isFinite(slope);
      if (fromModel) {
        return;
      }
    }
    steepestDescent(decrease);
  }

  /** Drops the model, and turns to steepest descent in the present units. */
  void steepestDescent(double decrease) {
    model.restart();
    scaling.steepestDescent(vector, at.gradient, decrease / scaling.gradientNorm(at.gradient));
    adopt();
  }

  /** Takes what the vector now holds as the direction, less what the box stops at once. */
  void adopt() {
    if (box != null) {
      box.restrict(vector, at.x);
    }
    fromModel = false;
    slope = space.dot(at.gradient, vector);
  }
}
