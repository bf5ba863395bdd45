package dev.descent.internal.solve;

import static dev.descent.internal.solve.Operation.BREAKPOINT;
import static dev.descent.internal.solve.Operation.CAN_DESCEND;
import static dev.descent.internal.solve.Operation.CLAMP;
import static dev.descent.internal.solve.Operation.L1_SLOPE;
import static dev.descent.internal.solve.Operation.ORTHANT_LOWER;
import static dev.descent.internal.solve.Operation.ORTHANT_UPPER;
import static dev.descent.internal.solve.Operation.RECIPROCAL;
import static dev.descent.internal.solve.Operation.SELECT;

import org.jspecify.annotations.Nullable;

/**
 * The box in which the next step must stay, and which variables are free to move in it.
 *
 * <p>Without an L1 penalty the box is the user's bounds. With one it is also cut to an orthant, as
 * in OWL-QN (Andrew and Gao, 2007). Inside an orthant the penalty is linear, so the rest of the
 * solver sees a smooth function with bounds, and a zero is a variable on its bound.
 */
final class ActiveSet<V> {
  /** The vectors that only an L1 penalty needs. {@code slope} is its gradient in the orthant. */
  private record Penalty<V>(V weights, V slope) {}

  private final Space<V> space;
  private final boolean hasBounds;
  private final V userLower;
  private final V userUpper;
  private final V lower;
  private final V upper;
  private final V wholeGradient;
  private final @Nullable Penalty<V> penalty;

  /** 1 for a free variable, and 0 for one that the gradient holds against the box. */
  private V free;

  private V work;

  ActiveSet(Space<V> space, Problem<V> problem, Constraints constraints) {
    this.space = space;
    double[][] bounds = constraints.bounds((int) space.size(), space.type());
    double[] l1 = constraints.l1();
    hasBounds = constraints.lower() != null;
    userLower = upload(problem, bounds[0]);
    userUpper = upload(problem, bounds[1]);
    lower = l1 == null ? userLower : upload(problem, bounds[0]);
    upper = l1 == null ? userUpper : upload(problem, bounds[1]);
    wholeGradient = space.allocate();
    free = space.allocate();
    work = space.allocate();
    penalty = l1 == null ? null : new Penalty<>(upload(problem, l1), space.allocate());
  }

  /** Returns whether the user gave bounds. Unlike the orthant, they limit where f is evaluated. */
  boolean hasBounds() {
    return hasBounds;
  }

  /** Returns the gradient at the present point, with that of the variables that are not free. */
  V wholeGradient() {
    return wholeGradient;
  }

  /** Adds the penalty's slope to a gradient, and returns the penalty at a point of the box. */
  double addPenalty(V x, V gradient) {
    if (penalty == null) {
      return 0;
    }
    space.add(gradient, 1, gradient, 1, penalty.slope);
    return penaltyAt(x);
  }

  double penaltyAt(V x) {
    return penalty == null ? 0 : space.dot(x, penalty.slope);
  }

  /** Does the same as {@link #update} at the start, whose value has no penalty in it yet. */
  void start(Point<V> at) {
    update(at);
    at.value += penaltyAt(at.x);
  }

  /**
   * Moves on to a point that has just been evaluated, and turns its gradient into the projected
   * gradient, which is zero for each variable that is not free.
   *
   * @return whether a variable has become free
   */
  boolean update(Point<V> at) {
    if (penalty == null) {
      space.copy(wholeGradient, at.gradient);
    } else {
      space.add(at.gradient, 1, at.gradient, -1, penalty.slope);
      space.map(L1_SLOPE, penalty.slope, 0, at.x, at.gradient, penalty.weights);
      space.add(wholeGradient, 1, at.gradient, 1, penalty.slope);
      space.map(ORTHANT_LOWER, lower, 0, userLower, penalty.slope, penalty.weights);
      space.map(ORTHANT_UPPER, upper, 0, userUpper, penalty.slope, penalty.weights);
    }
    return release(at);
  }

  /**
   * Holds only the variables that the gradient pushes against the box, and says if any is freed.
   */
  boolean release(Point<V> at) {
    space.map(CAN_DESCEND, work, 1, wholeGradient, at.x, lower, upper);
    boolean freed = space.dot(work, free) < space.dot(work, work);
    setFreeToWork(at);
    // The run may end while more variables are held, so holding them leaves this norm as it is.
    at.gradientNorm = space.norm(at.gradient);
    return freed;
  }

  /**
   * Holds the free variables that are on a bound which a step would cross, until the next point.
   *
   * @return whether there are any
   */
  boolean holdBlocked(Point<V> at, V step) {
    space.map(CAN_DESCEND, work, -1, step, at.x, lower, upper);
    mask(work);
    return holdAllButWork(at);
  }

  /**
   * Holds the variables whose L1 penalty over one unit is at least the limit, until the next point.
   *
   * @return whether any of them was free
   */
  boolean holdPenalized(Point<V> at, V units, double limit) {
    if (penalty == null) {
      return false;
    }
    space.map(RECIPROCAL, work, limit, units);
    space.map(CLAMP, work, 0, work, penalty.weights, work);
    space.add(work, 1, work, -1, penalty.weights); // Zero where the weight reaches the limit.
    space.map(SELECT, work, 0, work, free, work);
    return holdAllButWork(at);
  }

  /** Sets the elements of the variables that are not free to zero. */
  void mask(V vector) {
    space.multiply(vector, vector, free);
  }

  /** Sets the elements of the variables whose bounds are equal to zero. */
  void maskFixed(V vector) {
    if (hasBounds) {
      space.add(work, 1, userUpper, -1, userLower);
      space.map(SELECT, vector, 0, work, vector, work);
    }
  }

  /** Keeps only the elements of a direction that are free, and can move that way from x. */
  void restrict(V direction, V x) {
    mask(direction);
    space.map(CAN_DESCEND, work, -1, direction, x, lower, upper);
    space.multiply(direction, direction, work);
  }

  /** Moves a point to the nearest one in the box. */
  void clamp(V x) {
    space.map(CLAMP, x, 0, x, lower, upper);
  }

  /** Moves a point to the nearest one within the user's bounds. */
  void clampToBounds(V x) {
    space.map(CLAMP, x, 0, x, userLower, userUpper);
  }

  /** Returns the slope along a direction, less that of the variables that the box has stopped. */
  double slope(Point<V> at, V direction) {
    space.map(CAN_DESCEND, work, -1, direction, at.x, lower, upper);
    space.multiply(work, work, direction);
    return space.dot(work, at.gradient);
  }

  /** Returns the multiple of a direction at which the first variable is just past its bound. */
  double firstBreakpoint(V x, V direction) {
    space.map(BREAKPOINT, work, 0, direction, x, lower, upper);
    return (1 + 4 * space.epsilon()) / space.maxAbs(work);
  }

  /** Returns the largest multiple of a direction that is nowhere longer than the bounds allow. */
  double longestMultiple(V direction) {
    if (!hasBounds) {
      return Double.POSITIVE_INFINITY;
    }
    space.add(work, 1, userUpper, -1, userLower);
    space.divide(work, direction, work);
    return 1 / space.maxAbs(work);
  }

  private boolean holdAllButWork(Point<V> at) {
    boolean held = space.dot(work, work) < space.dot(free, free);
    setFreeToWork(at);
    return held;
  }

  private void setFreeToWork(Point<V> at) {
    V old = free;
    free = work;
    work = old;
    space.multiply(at.gradient, wholeGradient, free);
  }

  private V upload(Problem<V> problem, double[] values) {
    V vector = space.allocate();
    problem.fromArray(values, vector);
    return vector;
  }
}
