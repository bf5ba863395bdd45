package dev.descent.internal.solve;

import dev.descent.internal.solve.HessianModel.Step;
import org.jspecify.annotations.Nullable;

/** The line to search: the method's own step, or steepest descent where it has none. */
final class SearchDirection<V> {
  private final Space<V> space;
  private final HessianModel<V> model;
  private final Scaling<V> scaling;
  private final @Nullable BoxStep<V> boxStep;
  private final V vector;
  private double slope;
  private boolean fromModel;

  SearchDirection(
      Space<V> space, HessianModel<V> model, Scaling<V> scaling, @Nullable ActiveSet<V> box) {
    this.space = space;
    this.model = model;
    this.scaling = scaling;
    boxStep = box == null ? null : new BoxStep<>(space, box, scaling);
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

  /** Fills {@code out} with x + multiple d, which a caller with a box must still clamp. */
  void move(V out, Point<V> from, double multiple) {
    if (boxStep != null && multiple == 1) {
      space.copy(out, boxStep.target());
    } else {
      space.add(out, 1, from.x, multiple, vector);
    }
  }

  /**
   * Sets a direction whose slope is below zero, if rounding allows one.
   *
   * @param decrease by how much a step of steepest descent should promise to lower f
   */
  void compute(Point<V> at, @Nullable Step<V> last, double decrease) {
    fromModel = scaling.propose(model, at, at.gradient, last, vector);
    if (fromModel) {
      if (boxStep != null) {
        boxStep.solve(at, vector, (in, out) -> scaling.propose(model, at, in, null, out));
      }
      slope = space.dot(at.gradient, vector);
      if (slope < 0 && Double.isFinite(slope)) {
        return;
      }
    }
    steepestDescent(at, decrease);
  }

  /** Drops the model, and turns to steepest descent in the present units. */
  void steepestDescent(Point<V> at, double decrease) {
    scaling.restart(model);
    scaling.steepestDescent(vector, at.gradient, decrease / scaling.gradientNorm(at.gradient));
    adopt(at);
  }

  /**
   * Takes what the vector now holds as the direction.
   *
   * @return false if it had to be cut off at the box
   */
  boolean adopt(Point<V> at) {
    boolean whole = boxStep == null || boxStep.project(at, vector);
    fromModel = false;
    slope = space.dot(at.gradient, vector);
    return whole;
  }
}
