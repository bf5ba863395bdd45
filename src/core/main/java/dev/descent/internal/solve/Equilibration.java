package dev.descent.internal.solve;

import static dev.descent.internal.solve.Operation.EQUILIBRATE;
import static dev.descent.internal.solve.Operation.HYPOT;
import static dev.descent.internal.solve.Operation.RANDOM;
import static dev.descent.internal.solve.Operation.RECIPROCAL;

import org.jspecify.annotations.Nullable;

/**
 * Tests whether f curves about as much along one unit of each variable, and finds units in which it
 * does if not.
 *
 * <p>The test takes a random step. In good units, each element of the gradient responds to it about
 * equally. New units come from the Hessian's diagonal where n is small, and otherwise from more
 * random steps (Bradley and Murray, 2011), whose number does not grow with n.
 */
final class Equilibration<V> {
  /** Units are kept while the largest response is at most this many times the least. */
  private static final double SPREAD = 300;

  /** The spread that new units must reach. */
  private static final double NEW_SPREAD = 30;

  /** Up to this n, a step along each variable costs less than the random steps would. */
  static final int SMALL = 32;

  /** One random step can leave a response near zero by chance, so up to this many are averaged. */
  private static final int TEST_STEPS = 3;

  /** The random steps in a round of {@link #iterate}, once the units are roughly right. */
  private static final int FINE_STEPS = 8;

  private static final int MAX_ROUNDS = 16;

  private final Space<V> space;
  private final Scaling<V> scaling;
  private final Probe<V> probe;
  private final @Nullable ActiveSet<V> box;
  private final V direction;

  /** For each variable, the norm of its row of the Hessian in units, times √steps. */
  private final V response;

  private int steps;
  private int seed;
  private double curvature = Double.NaN;
  private double spread = 1;
  private double mismatch;

  /** Overwrites the two vectors in each {@link #run}. */
  Equilibration(
      Space<V> space,
      Scaling<V> scaling,
      Probe<V> probe,
      @Nullable ActiveSet<V> box,
      V direction,
      V response) {
    this.space = space;
    this.scaling = scaling;
    this.probe = probe;
    this.box = box;
    this.direction = direction;
    this.response = response;
  }

  /** Returns the typical second derivative of f along one unit, as of the last run. */
  double curvature() {
    return curvature;
  }

  /** Returns the largest response over the least, in units that the last run has kept. */
  double spread() {
    return Math.max(1, spread);
  }

  /** Returns how far f strayed from what the gradients predicted, over the last test's step. */
  double mismatch() {
    return mismatch;
  }

  /**
   * Returns whether it has changed the units.
   *
   * @param scale the size of f's changes that matters here
   * @param guess an estimate of the {@link #curvature}
   */
  boolean run(Point<V> at, double scale, double guess) {
    curvature = guess > 0 && Double.isFinite(guess) ? guess : scale;
    mismatch = 0;
    for (steps = 0; steps < TEST_STEPS && sample(at, scale); ) {
      mismatch = probe.mismatch() > 10 * Math.abs(probe.curvature()) ? probe.mismatch() : 0;
      spread = measureSpread();
      if (spread <= SPREAD) {
        return false;
      }
      if (spread > SPREAD * SPREAD * (double) space.size()) {
        break;
      }
    }
    spread = 1;
    if (space.size() <= SMALL) {
      measureDiagonal(at, scale);
    } else if (steps > 0) {
      iterate(at, scale);
    } else {
      return false;
    }
    return true;
  }

  /** Sets each unit to √(scale / Hᵢᵢ). */
  private void measureDiagonal(Point<V> at, double scale) {
    V units = scaling.edit();
    double guess = Math.sqrt(scale / curvature);
    space.clear(direction);
    for (int i = 0; i < space.size(); i++) {
      double unit = space.round(guess * space.get(units, i));
      double own = steps == 0 ? 0 : space.get(response, i) / Math.sqrt(steps);
      double first =
          Math.sqrt(probe.targetCurvature(scale) / scale * (own > 0 ? curvature / own : 1));
      space.set(direction, i, unit);
      boolean free = box == null || space.get(box.free(), i) != 0;
      if (free && probe.measure(at, direction, first, scale)) {
        double step = probe.multiple() * unit;
        double byCurvature = step * Math.sqrt(scale / Math.abs(probe.curvature()));
        double bySlope = scale / Math.abs(space.get(at.gradient, i));
        double measured = space.round(Math.min(byCurvature, bySlope));
        unit = measured > 0 && Double.isFinite(measured) ? measured : unit;
      }
      space.set(direction, i, 0);
      space.set(units, i, unit);
    }
    curvature = scale;
  }

  /** Divides each unit by the root of its response, until the responses are even. */
  private void iterate(Point<V> at, double scale) {
    V units = scaling.edit();
    for (int round = 0; round < MAX_ROUNDS && steps > 0; round++) {
      double before = measureSpread();
      double largest = space.maxAbs(response);
      space.map(EQUILIBRATE, units, largest, units, response);
      space.scale(units, Math.sqrt(scale / largest * Math.sqrt(steps)), units);
      curvature = scale;
      if (steps == FINE_STEPS && before <= NEW_SPREAD) {
        return;
      }
      int wanted = before > NEW_SPREAD * NEW_SPREAD * NEW_SPREAD ? 2 : FINE_STEPS;
      steps = 0;
      while (steps < wanted && sample(at, scale)) {}
    }
  }

  /** Takes one random step, and adds its responses. Returns false if it showed nothing. */
  private boolean sample(Point<V> at, double scale) {
    V units = scaling.units();
    space.map(RANDOM, direction, seed++, units);
    double free = (double) space.size();
    if (box != null) {
      box.mask(direction);
      free = space.dot(box.free(), box.free());
    }
    if (!probe.measure(
        at, direction, Math.sqrt(probe.targetCurvature(scale) / curvature / free), scale)) {
      return false;
    }
    if (steps++ == 0) {
      space.clear(response);
    }
    space.multiply(direction, probe.change().gradient, units);
    space.map(HYPOT, response, 1 / probe.multiple(), response, direction);
    // Where f is linear in a variable, its unit is the step that changes f by its scale.
    space.multiply(direction, at.gradient, units);
    space.scale(direction, 1 / Math.sqrt(scale), direction);
    space.multiply(direction, direction, direction);
    space.map(HYPOT, response, 1, response, direction);
    double measured = space.norm(response) / Math.sqrt(free * steps);
    curvature = measured > 0 && Double.isFinite(measured) ? measured : curvature;
    return Double.isFinite(measured);
  }

  /** Returns the largest response over the least, leaving out variables that f ignores. */
  private double measureSpread() {
    space.map(RECIPROCAL, direction, space.maxAbs(response), response);
    return space.maxAbs(direction);
  }
}
