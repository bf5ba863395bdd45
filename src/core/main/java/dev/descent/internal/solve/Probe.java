package dev.descent.internal.solve;

import static dev.descent.internal.solve.Operation.SELECT;

import org.jspecify.annotations.Nullable;

/**
 * Measures the curvature along a direction, from the change y of the gradient over a short step s.
 * The step's effect on f lies well above the noise and well below the scale of f.
 *
 * <p>The two gradients also predict the change of f. The noise is taken to be one rounding of f
 * until a prediction fails, and is then measured.
 */
final class Probe<V> {
  /** Noise above this share of f is more than rounding, unless f is itself noise around 0. */
  static final double MOST_ROUNDING = 1e-3;

  /** The factor by which a step may miss the best one. */
  private static final double WINDOW = 30;

  private final Space<V> space;
  private final Evaluator<V> evaluator;
  private final Scaling<V> scaling;
  private final @Nullable ActiveSet<V> box;
  private final Point<V> at;
  private final Point<V> change;

  /** The step's other end, where the bounds leave no room to start it from the point itself. */
  private final @Nullable Point<V> origin;

  private double scale;
  private double measuredNoise;
  private boolean contradicted;
  private double multiple;
  private double curvature;
  private double slope;

  /**
   * Makes a probe of the point {@code at}, which leaves its results in {@code change}: s as its
   * position, y as its gradient, and the change of f as its value.
   */
  Probe(Evaluator<V> evaluator, Scaling<V> scaling, Point<V> at, Point<V> change) {
    this.evaluator = evaluator;
    this.scaling = scaling;
    this.at = at;
    this.change = change;
    space = evaluator.space();
    box = evaluator.box();
    origin = box != null && box.hasBounds() ? new Point<>(space) : null;
  }

  /** Forgets what it has measured, since the point has moved. */
  void moved() {
    measuredNoise = 0;
    contradicted = false;
  }

  /** Sets the change of f that counts as large, and raises it where x's own size says more. */
  void setScale(double ofValue) {
    space.multiply(change.x, at.gradient, at.x);
    scale = Math.max(ofValue, space.norm(change.x));
    scale = scale > 0 ? scale : 1;
  }

  double scale() {
    return Math.max(scale, noise() / MOST_ROUNDING);
  }

  /** Returns the standard deviation of the noise in f. */
  double noise() {
    return Math.max(measuredNoise, space.epsilon() * Math.abs(at.value));
  }

  /** Returns the relative error of a gradient. Differences keep two thirds of f's digits. */
  double gradientPrecision() {
    double precision = Math.max(space.epsilon(), noise() / Math.max(scale(), Math.abs(at.value)));
    return evaluator.problem().hasNumericGradient() ? Math.cbrt(precision * precision) : precision;
  }

  /** Returns the sᵀy at which a forward difference of the gradient is most accurate. */
  double target() {
    return Math.sqrt(gradientPrecision()) * scale();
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

  /** Returns whether f has changed at this point in a way that the gradients cannot explain. */
  boolean isContradicted() {
    return contradicted;
  }

  /** Returns whether f stayed as it was over the last step, although the gradients have a slope. */
  boolean foundOnlyGradientNoise() {
    return disagrees() && Math.abs(change.value) < mismatch() / 4;
  }

  /**
   * Looks for a step whose |sᵀy| is near the {@link #target}. It takes a shorter one where the
   * slope alone would change f by its scale, or the bounds are too close.
   *
   * @param guess an estimate of dᵀHd for the direction d
   * @return false if f was not finite at any step
   */
  boolean measure(V direction, double guess) {
    boolean finite = find(direction, Math.sqrt(target() / guess));
    boolean suspect = mismatch() > Math.abs(curvature) / WINDOW + Noise.MARGIN * noise();
    if (finite && (measuredNoise == 0 ? suspect : disagrees()) && !contradicted) {
      measureNoise(direction);
      finite = find(direction, Math.abs(multiple));
    }
    if (finite && disagrees() && !foundOnlyGradientNoise()) {
      // A wrong gradient's mismatch is linear in the step, and that of a curved valley cubic.
      double linear = mismatch() / 4;
      finite = sample(direction, multiple / 4);
      contradicted |= finite && disagrees() && mismatch() > linear / 2;
    }
    return finite;
  }

  /**
   * Measures the noise along the last step. It may differ by direction, so the largest counts. The
   * L1 penalty is left out, since it would make a value that rounding holds constant look smooth.
   */
  void measureNoise(V direction) {
    double spacing = multiple / Noise.SPAN;
    Noise.Line line =
        (position, out) -> {
          space.add(change.x, 1, at.x, position * spacing, direction);
          if (box != null) {
            box.clampToBounds(change.x);
          }
          out[0] = evaluator.withoutPenalty(change.x, change.gradient);
        };
    double value = box == null ? at.value : at.value - box.penaltyAt(at.x);
    measuredNoise = Math.max(noise(), Noise.along(line, new double[] {value}));
  }

  /** Takes one step of the given multiple, and returns false if f is not finite there. */
  boolean sample(V direction, double step) {
    multiple = step;
    space.add(change.x, 1, at.x, step, direction);
    Point<V> from = box == null || origin == null ? at : fitInto(box, origin, direction);
    V gradient = box != null && from == at ? box.wholeGradient() : from.gradient;
    change.value = evaluator.evaluate(change.x, change.gradient) - from.value;
    space.add(change.x, 1, change.x, -1, from.x);
    space.add(change.gradient, 1, change.gradient, -1, gradient);
    curvature = space.dot(change.x, change.gradient);
    slope = space.dot(change.x, gradient);
    return Double.isFinite(change.value) && Double.isFinite(curvature);
  }

  private boolean find(V direction, double guess) {
    double target = target();
    double epsilon = space.epsilon();
    double first = guess > 0 && Double.isFinite(guess) ? guess : 1;
    double longest =
        Math.min(scale() / Math.abs(space.dot(at.gradient, direction)), first / epsilon / epsilon);
    longest = box == null ? longest : Math.min(longest, box.longestMultiple(direction));
    double step =
        DifferenceStep.find(
            h ->
                sample(direction, inward(direction, h))
                    ? Math.sqrt(target / Math.abs(curvature))
                    : Double.NaN,
            first,
            Math.min(first, longest) * epsilon * epsilon,
            longest,
            WINDOW);
    return !Double.isNaN(step);
  }

  /** Returns by how much the change of f differs from what the two gradients predict. */
  private double mismatch() {
    return Math.abs(change.value - slope - curvature / 2);
  }

  /** With a right gradient, the mismatch of a convex f is at most sᵀy / 2. */
  private boolean disagrees() {
    double allowed = Math.abs(curvature) + Math.abs(slope) / 4;
    return mismatch() > allowed + Noise.MARGIN * Noise.MARGIN * noise();
  }

  /**
   * Returns the step or its opposite, whichever crosses the bounds by less. A long step along a
   * valley would otherwise be shifted out of the valley, to where the curvature differs.
   */
  private double inward(V direction, double step) {
    if (box == null || origin == null) {
      return step;
    }
    space.add(change.x, 1, at.x, step, direction);
    double forward = cutOff(box, origin.gradient);
    if (forward == 0) {
      return step;
    }
    space.add(change.x, 1, at.x, -step, direction);
    return cutOff(box, origin.gradient) < forward ? -step : step;
  }

  /** Shifts a step that would cross a bound back inside, and returns where it then starts. */
  private Point<V> fitInto(ActiveSet<V> box, Point<V> origin, V direction) {
    if (cutOff(box, origin.gradient) == 0) {
      return at;
    }
    space.add(origin.x, 1, change.x, -multiple, direction);
    space.map(SELECT, origin.x, 0, origin.gradient, origin.x, at.x);
    box.clampToBounds(origin.x);
    origin.value = evaluator.evaluate(origin.x, origin.gradient);
    return origin;
  }

  /** Clamps the step's end to the bounds, and returns the length in units of what they cut off. */
  private double cutOff(ActiveSet<V> box, V excess) {
    space.copy(excess, change.x);
    box.clampToBounds(change.x);
    space.add(excess, 1, excess, -1, change.x);
    return scaling.stepNorm(excess);
  }
}
