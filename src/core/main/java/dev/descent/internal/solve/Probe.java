package dev.descent.internal.solve;

import static dev.descent.internal.solve.Operation.SELECT;

import org.jspecify.annotations.Nullable;

/**
 * Measures the curvature along a direction, from the change y of the gradient over a short step s.
 * The step's length is chosen by its effect on f, so that it depends on no variable's units.
 */
final class Probe<V> {
  private static final int MAX_TRIES = 14;

  /** Stretching this often without an effect shows a direction that f does not depend on. */
  private static final int MAX_STRETCHES = 5;

  /** How many times longer or shorter one try may be than the one before. */
  private static final double MAX_FACTOR = 1e4;

  private final Space<V> space;
  private final Evaluator<V> evaluator;
  private final @Nullable ActiveSet<V> box;
  private final Point<V> change;

  /** The step's other end, where the box leaves no room to start it from the point itself. */
  private final @Nullable Point<V> origin;

  private double multiple;
  private double curvature;
  private double slope;

  /**
   * Makes a probe that leaves its results in {@code change}: s as its position, y as its gradient,
   * and the change of f as its value.
   */
  Probe(Space<V> space, Evaluator<V> evaluator, @Nullable ActiveSet<V> box, Point<V> change) {
    this.space = space;
    this.evaluator = evaluator;
    this.box = box;
    this.change = change;
    origin = box == null ? null : new Point<>(space);
  }

  Point<V> change() {
    return change;
  }

  /** Returns s as a multiple of the direction. */
  double multiple() {
    return multiple;
  }

  /** Returns sᵀy. */
  double curvature() {
    return curvature;
  }

  /** Returns by how much the change of f differs from what the two gradients predict. */
  double mismatch() {
    return Math.abs(change.value - slope - curvature / 2);
  }

  /** Returns the sᵀy to aim for: far above rounding, and far below the scale of f. */
  double targetCurvature(double scale) {
    return Math.sqrt(evaluator.gradientPrecision()) * scale;
  }

  /**
   * Looks for a step whose |sᵀy| is near the {@link #targetCurvature}. It takes a shorter one where
   * the slope alone would change f by its scale, or the box is too narrow.
   *
   * @param guess the multiple of the direction to try first
   * @return false if f was not finite at any step
   */
  boolean measure(Point<V> at, V direction, double guess, double scale) {
    double target = targetCurvature(scale);
    double window = Math.sqrt(Math.sqrt(1 / evaluator.gradientPrecision()));
    double longest = scale / Math.abs(space.dot(at.gradient, direction));
    longest = box == null ? longest : Math.min(longest, box.longestMultiple(direction));
    double tooShort = 0;
    double tooLong = Double.POSITIVE_INFINITY;
    double next = Math.min(guess, longest);
    boolean finite = false;
    for (int tries = 0, stretches = 0; tries < MAX_TRIES && next > 0; tries++) {
      finite = sample(at, direction, next);
      double excess = finite ? Math.abs(curvature) / target : Double.POSITIVE_INFINITY;
      if (excess > window) {
        tooLong = next;
      } else if (excess < 1 / window && next < longest && stretches++ < MAX_STRETCHES) {
        tooShort = next;
      } else {
        return true;
      }
      double least = finite && tries < 3 ? 1 / (MAX_FACTOR * MAX_FACTOR) : 1 / MAX_FACTOR;
      next = Math.min(longest, next * Math.clamp(1 / Math.sqrt(excess), least, MAX_FACTOR));
      if (next <= tooShort || next >= tooLong) {
        next = Math.sqrt(tooShort) * Math.sqrt(tooLong);
      }
      if (tooLong < 2 * tooShort) {
        break; // A kink, or the edge of the domain.
      }
    }
    return finite || (tooShort > 0 && sample(at, direction, tooShort));
  }

  private boolean sample(Point<V> at, V direction, double step) {
    multiple = step;
    space.add(change.x, 1, at.x, step, direction);
    Point<V> from = box == null || origin == null ? at : fitInto(box, origin, at, direction);
    change.value = evaluator.evaluate(change.x, change.gradient) - from.value;
    space.add(change.x, 1, change.x, -1, from.x);
    space.add(change.gradient, 1, change.gradient, -1, from.gradient);
    if (box != null) {
      box.mask(change.gradient);
    }
    curvature = space.dot(change.x, change.gradient);
    slope = space.dot(change.x, from.gradient);
    return Double.isFinite(change.value) && Double.isFinite(curvature);
  }

  /** Shifts a step that would leave the box back into it, and returns where it then starts. */
  private Point<V> fitInto(ActiveSet<V> box, Point<V> origin, Point<V> at, V direction) {
    space.copy(origin.gradient, change.x);
    box.clamp(change.x);
    space.add(origin.gradient, 1, origin.gradient, -1, change.x); // What the box has cut off.
    if (space.maxAbs(origin.gradient) == 0) {
      return at;
    }
    space.add(origin.x, 1, change.x, -multiple, direction);
    space.map(SELECT, origin.x, 0, origin.gradient, origin.x, at.x);
    box.clamp(origin.x);
    origin.value = evaluator.evaluate(origin.x, origin.gradient);
    return origin;
  }
}
