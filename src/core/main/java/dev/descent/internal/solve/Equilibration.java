package dev.descent.internal.solve;

import static dev.descent.internal.solve.Operation.EQUILIBRATE;
import static dev.descent.internal.solve.Operation.FILL;
import static dev.descent.internal.solve.Operation.HYPOT;
import static dev.descent.internal.solve.Operation.RANDOM;
import static dev.descent.internal.solve.Operation.RECIPROCAL;
import static dev.descent.internal.solve.Operation.SELECT;

import org.jspecify.annotations.Nullable;

/**
 * Tests whether f curves about as much along one unit of each variable, and finds units in which it
 * does if not. That includes the variables that a bound or an L1 penalty holds.
 *
 * <p>The test takes a random step. In good units, each element of the gradient responds to it about
 * equally. New units come from the Hessian's diagonal where n is small, and otherwise from more
 * random steps (Bradley and Murray, 2011), whose number does not grow with n.
 */
final class Equilibration<V> {
  /**
   * The imbalance past which new units pay for themselves in a large problem. Chance alone gives
   * about 1.4, and units that are made of chance would double the iterations.
   */
  private static final double FIRST_IMBALANCE = 3;

  /** The same where the model has learned the present units, or n is small enough for it to. */
  private static final double IMBALANCE = 30;

  /** One random step can leave a response near zero by chance, so up to this many are averaged. */
  private static final int SAMPLES = 3;

  /** Each round halves the logarithm of the imbalance, so these cover the range of a double. */
  private static final int MAX_ROUNDS = 16;

  private final Space<V> space;
  private final Scaling<V> scaling;
  private final Probe<V> probe;
  private final Point<V> at;
  private final @Nullable ActiveSet<V> box;
  private final V direction;

  /** For each variable, the norm of its row of the Hessian in units, times √samples. */
  private final V response;

  private int samples;
  private int seed;
  private double curvature;

  Equilibration(Evaluator<V> evaluator, Scaling<V> scaling, Probe<V> probe, Point<V> at) {
    this.scaling = scaling;
    this.probe = probe;
    this.at = at;
    space = evaluator.space();
    box = evaluator.box();
    direction = space.allocate();
    response = space.allocate();
  }

  /** Returns the typical second derivative of f along one unit, as of the last run. */
  double curvature() {
    return curvature;
  }

  /** Returns the square of the largest unit over the least, among the variables that are free. */
  double unitRange() {
    space.copy(direction, scaling.units());
    if (box != null) {
      box.mask(direction);
    }
    space.map(RECIPROCAL, direction, space.maxAbs(direction), direction);
    return Math.max(1, Math.pow(space.maxAbs(direction), 2));
  }

  /** Has the probe measure the noise along a random step, on which all variables have an effect. */
  void measureNoise() {
    if (probeAtRandom()) {
      probe.measureNoise(direction);
    }
  }

  /** Tests the units, and returns whether it has changed them. */
  boolean run() {
    boolean small = space.size() <= Scaling.SMALL;
    curvature = curvature > 0 ? curvature : probe.scale();
    double limit = seed == 0 && !small ? FIRST_IMBALANCE : IMBALANCE;
    double imbalance = measureImbalance(limit);
    if (imbalance <= limit) {
      return false;
    }
    if (small) {
      measureDiagonal();
      return true;
    }
    for (int round = 0; round < MAX_ROUNDS && imbalance > limit; round++) {
      V units = scaling.edit();
      double largest = space.maxAbs(response);
      space.map(EQUILIBRATE, units, largest, units, response);
      space.scale(units, Math.sqrt(probe.scale() / largest * Math.sqrt(samples)), units);
      curvature = probe.scale();
      limit = IMBALANCE;
      imbalance = imbalance <= limit * limit ? 1 : measureImbalance(limit);
    }
    return true;
  }

  /**
   * Returns the root mean square over the harmonic mean of the responses, leaving out variables
   * that f ignores. It takes no more samples once that is within the limit.
   */
  private double measureImbalance(double limit) {
    double imbalance = 1;
    for (samples = 0; samples < SAMPLES && (samples == 0 || imbalance > limit) && sample(); ) {
      V counted = probe.change().x;
      space.map(FILL, direction, 1, direction);
      space.map(SELECT, counted, 0, response, direction, response);
      double count = space.dot(counted, counted);
      space.map(RECIPROCAL, direction, space.norm(response) / Math.sqrt(count), response);
      imbalance = count == 0 ? 1 : space.dot(direction, counted) / count;
    }
    return Double.isNaN(imbalance) ? Double.POSITIVE_INFINITY : imbalance;
  }

  /** Sets each unit to √(scale / Hᵢᵢ). */
  private void measureDiagonal() {
    V units = scaling.edit();
    space.clear(direction);
    for (int i = 0; i < space.size(); i++) {
      double unit = space.get(units, i);
      space.set(direction, i, unit);
      double own = space.get(response, i) / Math.sqrt(samples);
      double measured = 0;
      if (probe.measure(direction, own > 0 ? own : curvature)) {
        double step = Math.abs(probe.multiple()) * unit;
        double byCurvature = step * Math.sqrt(probe.scale() / Math.abs(probe.curvature()));
        double bySlope = probe.scale() / Math.abs(space.get(at.gradient, i));
        measured = space.round(Math.min(byCurvature, bySlope));
      }
      boolean known = measured > 0 && Double.isFinite(measured);
      space.set(units, i, known ? measured : unit * Math.sqrt(probe.scale() / curvature));
      space.set(direction, i, 0);
    }
    curvature = probe.scale();
  }

  private boolean probeAtRandom() {
    space.map(RANDOM, direction, seed++, scaling.units());
    if (box != null) {
      box.maskFixed(direction);
    }
    return probe.measure(direction, curvature * (double) space.size());
  }

  /** Takes one random step, and adds its responses. Returns false if it showed nothing. */
  private boolean sample() {
    if (!probeAtRandom()) {
      return false;
    }
    if (samples++ == 0) {
      space.clear(response);
    }
    V units = scaling.units();
    space.multiply(direction, probe.change().gradient, units);
    if (box != null) {
      box.maskFixed(direction);
    }
    space.map(HYPOT, response, 1 / probe.multiple(), response, direction);
    // Where f is linear in a variable, its unit is the step that changes f by its scale.
    space.multiply(direction, at.gradient, units);
    space.scale(direction, 1 / Math.sqrt(probe.scale()), direction);
    space.multiply(direction, direction, direction);
    space.map(HYPOT, response, 1, response, direction);
    double measured = space.norm(response) / Math.sqrt((double) space.size() * samples);
    curvature = measured > 0 && Double.isFinite(measured) ? measured : curvature;
    return Double.isFinite(measured);
  }
}
