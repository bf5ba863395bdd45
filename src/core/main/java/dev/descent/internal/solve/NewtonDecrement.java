package dev.descent.internal.solve;

import dev.descent.internal.solve.HessianModel.Step;
import org.jspecify.annotations.Nullable;

/**
 * Measures how much f can still decrease: ½gᵀH⁻¹g, the decrease over a Newton step. No linear
 * change of the variables alters that number.
 *
 * <p>A quasi-Newton model underestimates it where a valley has not been explored yet, as between an
 * intercept and a timestamp. So the model is run on f's second-order expansion, with each curvature
 * measured by a {@link Probe}, until the expansion's gradient is all but gone. That is the method
 * of conjugate gradients, and it needs no value of f to be lower than another.
 */
final class NewtonDecrement<V> {
  /** Up to this n, the remaining gradient is always taken down to {@link #THOROUGH}. */
  private static final int SMALL = 20;

  /**
   * The share of f that may remain along the gradient. A valley holds its condition number more.
   */
  private static final double THOROUGH = 1e-19;

  /** The same for many variables in good units, with the least curvature that has been measured. */
  private static final double QUICK = 1e-9;

  /** Past this share of f the expansion is no guide, and the step so far is good enough. */
  private static final double FAR = 1e-2;

  /** A remaining share below this may be the rounding of a gradient that was worked out in fp32. */
  private static final double NOISE = 1e-11;

  private static final double STALE = 1e-6;
  private static final int LEAST_LIMIT = 200;

  private final Space<V> space;
  private final Evaluator<V> evaluator;
  private final Scaling<V> scaling;
  private final Probe<V> probe;
  private final @Nullable ActiveSet<V> box;
  private final HessianModel<V> model;
  private final V direction;

  /** The expansion's gradient at the end of the step so far. */
  private final V residual;

  private long totalSteps;
  private boolean complete;

  NewtonDecrement(
      Space<V> space,
      Evaluator<V> evaluator,
      Scaling<V> scaling,
      Probe<V> probe,
      @Nullable ActiveSet<V> box,
      HessianModel<V> model,
      V direction,
      V residual) {
    this.space = space;
    this.evaluator = evaluator;
    this.scaling = scaling;
    this.probe = probe;
    this.box = box;
    this.model = model;
    this.direction = direction;
    this.residual = residual;
  }

  /** Returns the steps of all measurements so far. */
  long totalSteps() {
    return totalSteps;
  }

  /** Returns false if the last measurement ran out of steps, and so is only a lower bound. */
  boolean isComplete() {
    return complete;
  }

  /** Drops the model, after the units have changed. */
  void restart() {
    scaling.restart(model);
  }

  /**
   * Returns the decrease, and fills {@code step} with the Newton step.
   *
   * @param units as just tested at this point
   */
  double measure(Point<V> at, ValueScale scale, Equilibration<V> units, V step) {
    double curvature = units.curvature();
    space.copy(residual, at.gradient);
    space.clear(step);
    double noise = 4 * evaluator.gradientPrecision();
    double floor =
        Math.max(THOROUGH, noise * noise) * scale.value() / units.spread() / units.spread();
    boolean quick = space.size() > SMALL && scaling.isIdentity();
    long plenty = 10 * space.size() + 10;
    long limit = Math.min(plenty, Math.max(LEAST_LIMIT, evaluator.count()));
    double leastCurvature = curvature;
    double decrease = 0;
    Step<V> last = null;
    complete = true;
    for (int steps = 0; decrease <= FAR * scale.probe(); steps++) {
      double norm = scaling.gradientNorm(residual);
      double remaining = norm / curvature * norm;
      // Curvatures that differ widely hint at a narrower valley still, so they tighten the test.
      double enough = QUICK * scale.value() * Math.min(1, 30 * leastCurvature / curvature);
      if (remaining <= floor || (quick && steps > 1 && norm / leastCurvature * norm <= enough)) {
        break;
      }
      if (steps == limit && model.lengthenHistory()) {
        steps = 0;
        last = null;
      } else if (steps == limit) {
        // With a history of n pairs, only noise outlasts that many steps.
        complete = limit == plenty && space.size() <= Lbfgs.SMALL;
        decrease += remaining / 2;
        break;
      }
      if (steps == 2 * space.size() + 2 && space.size() <= SMALL) {
        restart(); // The model is out of date, or it would have finished.
        last = null;
      }
      if (!scaling.propose(model, at, residual, last, direction) || !descends(remaining)) {
        restart();
        scaling.steepestDescent(direction, residual, norm / curvature);
      }
      totalSteps++;
      double guess =
          Math.sqrt(probe.targetCurvature(scale.probe()) / -space.dot(residual, direction));
      if (!probe.measure(at, direction, guess, scale.probe())) {
        return Double.POSITIVE_INFINITY;
      }
      Point<V> change = probe.change();
      double slope = space.dot(residual, change.x);
      double sy = probe.curvature();
      if (slope == 0 || isNoise(at, scale, remaining, slope, sy)) {
        decrease += remaining / 2;
        break;
      }
      double multiple = -slope / Math.max(sy, slope / scale.probe() * slope);
      decrease -= multiple * slope / 2;
      space.add(step, 1, step, multiple, change.x);
      space.add(residual, 1, residual, multiple, change.gradient);
      if (quick) {
        double length = space.norm(change.x);
        leastCurvature = Math.min(leastCurvature, Math.abs(sy) / length / length);
      }
      last = new Step<>(change, probe.multiple(), -Math.abs(slope));
    }
    if (last != null) {
      scaling.propose(
          model, at, at.gradient, last, direction); // The model keeps the last pair too.
    }
    return decrease;
  }

  /** A model that promises far less than steepest descent would gain is out of date. */
  private boolean descends(double remaining) {
    if (box != null) {
      box.mask(direction);
    }
    double slope = space.dot(residual, direction);
    return -slope > STALE * remaining && Double.isFinite(slope);
  }

  /**
   * Returns whether the slope is only the gradient's rounding, along a direction that f does not
   * depend on. Collinear columns give such a direction.
   */
  private boolean isNoise(
      Point<V> at, ValueScale scale, double remaining, double slope, double sy) {
    // Where large terms cancel, the rounding of f is far above its last bit.
    double value = Math.abs(at.value);
    double rounded = Math.max(value, Math.sqrt(value * scale.sensitivity()));
    return remaining < NOISE * scale.value()
        && Math.abs(slope) > 100 * evaluator.precision() * rounded
        && Math.abs(slope) > 2 * Math.abs(sy)
        && probe.mismatch() > Math.abs(slope) / 2;
  }
}
