package dev.descent.internal.solve;

import static dev.descent.internal.solve.Operation.CAN_DESCEND;
import static dev.descent.internal.solve.Operation.CLAMP;
import static dev.descent.internal.solve.Operation.L1_SLOPE;
import static dev.descent.internal.solve.Operation.ORTHANT_LOWER;
import static dev.descent.internal.solve.Operation.ORTHANT_UPPER;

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
  private record Penalty<V>(V weights, V slope, V userLower, V userUpper) {}

  private final Space<V> space;
  private final V lower;
  private final V upper;

  /** 1 for a free variable, and 0 for one that the gradient holds against the box. */
  private final V free;

  private final V work;
  private final @Nullable Penalty<V> penalty;

  ActiveSet(Space<V> space, Problem<V> problem, Constraints constraints) {
    this.space = space;
    double[][] bounds = constraints.bounds((int) space.size(), space.type());
    lower = upload(problem, bounds[0]);
    upper = upload(problem, bounds[1]);
    free = space.allocate();
    work = space.allocate();
    double[] l1 = constraints.l1();
    penalty =
        l1 == null
            ? null
            : new Penalty<>(
                upload(problem, l1),
                space.allocate(),
                upload(problem, bounds[0]),
                upload(problem, bounds[1]));
  }

  V lower() {
    return lower;
  }

  V upper() {
    return upper;
  }

  V free() {
    return free;
  }

  /** Adds the penalty's slope to a gradient, and returns the penalty at a point of the box. */
  double addPenalty(V x, V gradient) {
    if (penalty == null) {
      return 0;
    }
    space.add(gradient, 1, gradient, 1, penalty.slope);
    return space.dot(x, penalty.slope);
  }

  /** Does the same as {@link #update} at the start, whose value has no penalty in it yet. */
  void start(Point<V> at) {
    update(at);
    at.value += penalty == null ? 0 : space.dot(at.x, penalty.slope);
  }

  /**
   * Moves on to a point that has just been evaluated, and turns its gradient into the projected
   * gradient, which is zero for each variable that is not free.
   *
   * @return whether a variable has become free
   */
  boolean update(Point<V> at) {
    if (penalty != null) {
      space.add(at.gradient, 1, at.gradient, -1, penalty.slope);
      space.map(L1_SLOPE, penalty.slope, 0, at.x, at.gradient, penalty.weights);
      space.add(at.gradient, 1, at.gradient, 1, penalty.slope);
      space.map(ORTHANT_LOWER, lower, 0, penalty.userLower, penalty.slope, penalty.weights);
      space.map(ORTHANT_UPPER, upper, 0, penalty.userUpper, penalty.slope, penalty.weights);
    }
    space.map(CAN_DESCEND, work, 1, at.gradient, at.x, lower, upper);
    boolean freed = space.dot(work, free) < space.dot(work, work);
    space.copy(free, work);
    mask(at.gradient);
    at.gradientNorm = space.norm(at.gradient);
    return freed;
  }

  /**
   * Holds the free variables that are on a bound which a step would cross, until the next point.
   *
   * @return whether there are any
   */
  boolean holdBlocked(Point<V> at, V step) {
    double before = space.dot(free, free);
    space.map(CAN_DESCEND, work, -1, step, at.x, lower, upper);
    mask(work);
    space.copy(free, work);
    mask(at.gradient);
    return space.dot(free, free) < before;
  }

  /** Sets the elements of the variables that are not free to zero. */
  void mask(V vector) {
    space.multiply(vector, vector, free);
  }

  /** Moves a point to the nearest one in the box. */
  void clamp(V x) {
    space.map(CLAMP, x, 0, x, lower, upper);
  }

  /** Returns the slope along a direction, less that of the variables that the box has stopped. */
  double slope(Point<V> at, V direction) {
    space.map(CAN_DESCEND, work, -1, direction, at.x, lower, upper);
    space.multiply(work, work, direction);
    return space.dot(work, at.gradient);
  }

  /** Returns the largest multiple of a direction that is nowhere longer than the box is wide. */
  double longestMultiple(V direction) {
    space.add(work, 1, upper, -1, lower);
    space.divide(work, direction, work);
    return 1 / space.maxAbs(work);
  }

  private V upload(Problem<V> problem, double[] values) {
    V vector = space.allocate();
    problem.fromArray(values, vector);
    return vector;
  }
}
