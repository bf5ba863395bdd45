package dev.descent.internal.solve;

import dev.descent.internal.solve.HessianModel.Step;
import org.jspecify.annotations.Nullable;

/**
 * The unit in which the solver measures each variable: a diagonal preconditioner. A step in units
 * is the step divided by them, and a gradient in units is the gradient times them.
 */
final class Scaling<V> {
  /**
   * Up to this n, a problem is small: a step along each of its n directions is affordable, and its
   * start was chosen by hand and so is a hint at the units.
   */
  static final int SMALL = 32;

  /** The imbalance past which a start is taken as a hint. Random starts give 1 to 3. */
  private static final double IMBALANCE = 10;

  /** A variable's unit as a share of its start. A full 1 could send it to zero in one step. */
  private static final double SHARE = 0.1;

  private final Space<V> space;
  private final V units;
  private final V work;

  /** Whether every unit is 1. That saves the passes over them. */
  private boolean identity = true;

  Scaling(Space<V> space) {
    this.space = space;
    units = space.allocate();
    work = space.allocate();
    space.map(Operation.FILL, units, 1, units);
  }

  V units() {
    return units;
  }

  boolean isIdentity() {
    return identity;
  }

  /** Returns the units for the caller to change. It must then restart each model. */
  V edit() {
    identity = false;
    return units;
  }

  /** Takes the units from the start if the gradient lies along its smallest elements. */
  void guess(Point<V> start) {
    double largest = space.size() <= SMALL ? space.maxAbs(start.x) : 0;
    if (largest == 0) {
      return;
    }
    space.magnitudes(work, start.x, largest);
    space.multiply(work, work, start.gradient);
    if (largest * start.gradientNorm > IMBALANCE * space.norm(work)) {
      space.magnitudes(edit(), start.x, largest);
      space.scale(units, SHARE, units);
    }
  }

  /** Returns the length of a gradient in units. */
  double gradientNorm(V gradient) {
    if (identity) {
      return space.norm(gradient);
    }
    space.multiply(work, gradient, units);
    return space.norm(work);
  }

  /** Returns the length of a step in units. */
  double stepNorm(V step) {
    if (identity) {
      return space.norm(step);
    }
    space.divide(work, step, units);
    return space.norm(work);
  }

  /** Fills {@code out} with the steepest descent in units, whose length in them is given. */
  void steepestDescent(V out, V gradient, double length) {
    space.multiply(out, gradient, units);
    space.scale(out, -1 / space.norm(out), out);
    space.scale(out, length, out);
    space.multiply(out, out, units);
  }

  /** Calls {@link HessianModel#propose}, and converts to and from the units. */
  boolean propose(HessianModel<V> model, Point<V> at, V gradient, @Nullable Step<V> last, V out) {
    if (identity || !model.worksInUnits()) {
      return model.propose(at, gradient, last, out);
    }
    space.multiply(work, gradient, units);
    if (last != null) {
      space.divide(last.change().x, last.change().x, units);
      space.multiply(last.change().gradient, last.change().gradient, units);
    }
    boolean proposed = model.propose(at, work, last, out);
    space.multiply(out, out, units);
    return proposed;
  }
}
