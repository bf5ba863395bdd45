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
   * The share of f that a step along the remaining gradient may still gain. Along a valley, the
   * true gain can be larger by the Hessian's condition number.
   */
  private static final double THOROUGH = 1e-19;

  /**
   * The same in {@link #searchValley}. It resolves a column whose mean is 1e10 times its spread.
   */
  private static final double DEEP = 1e-28;

  /** The same for many variables in good units, at the least curvature that has been measured. */
  private static final double QUICK = 1e-9;

  /** Past this share of f the expansion is no guide, and the step so far is good enough. */
  private static final double FAR = 1e-2;

  /** A remaining share below this may be the rounding of a gradient that was worked out in fp32. */
  private static final double NOISE = 1e-11;

  /** The shares of a step along a valley that are tried, since f may not be quadratic that far. */
  private static final double[] VALLEY_MULTIPLES = {1, 1 / 8.0, 1 / 64.0};

  /** With a decrement under this share of f, the run may be about to end. */
  private static final double NEAR = 1e-5;

  /** A model is out of date if it promises less than this share of steepest descent's gain. */
  private static final double STALE = 1e-6;

  /** A measurement may take this many steps, or as many as the run has taken evaluations. */
  private static final int LEAST_LIMIT = 200;

  /** Why conjugate gradients stopped. */
  private enum End {
    /** The remaining gradient is as small as was asked. */
    SOLVED,
    /** More steps would not help: the decrease is large already, or only noise remains. */
    SETTLED,
    OUT_OF_STEPS
  }

  private record Pass(double decrease, int steps, End end) {}

  private final Space<V> space;
  private final Evaluator<V> evaluator;
  private final Scaling<V> scaling;
  private final Probe<V> probe;
  private final @Nullable ActiveSet<V> box;
  private final HessianModel<V> model;
  private final V direction;

  /** The expansion's gradient at the end of the step so far. */
  private final V residual;

  private final V valleyStep;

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
    valleyStep = space.allocate();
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
    space.copy(residual, at.gradient);
    double noise = 4 * evaluator.gradientPrecision();
    Pass pass = solve(at, scale, units, step, Math.max(THOROUGH, noise * noise), true);
    complete = pass.end != End.OUT_OF_STEPS;
    // Raw columns need new units, unless all are so alike that one step removes the gradient.
    boolean mayHideValley = !scaling.isIdentity() || pass.steps < Math.min(2, space.size());
    if (pass.end != End.SOLVED
        || pass.decrease > NEAR * scale.value()
        || !mayHideValley
        || evaluator.worksInFp32()) {
      return pass.decrease;
    }
    // Differences are too coarse to lead down a narrow valley. So if the pass was too short to have
    // explored every direction, the run must not converge while they promise a decrease.
    boolean unexplored = evaluator.problem().hasNumericGradient() && pass.steps <= space.size() + 1;
    return pass.decrease + searchValley(at, scale, units, step, pass.decrease, !unexplored);
  }

  /**
   * Follows the remaining gradient down to {@link #DEEP}, adds what it finds to the step, and
   * returns the further decrease. That deep, the gradient's rounding along exactly collinear
   * columns looks like a valley too, so the step changes only if f confirms the decrease.
   *
   * @param mustConfirm whether to return 0 if it does not
   */
  private double searchValley(
      Point<V> at,
      ValueScale scale,
      Equilibration<V> units,
      V step,
      double decrease,
      boolean mustConfirm) {
    double further = solve(at, scale, units, valleyStep, DEEP, false).decrease;
    double negligible = Math.max(decrease, QUICK * scale.value());
    if (!(further > negligible && Double.isFinite(further))) {
      return 0;
    }
    Point<V> trial = probe.change();
    for (double multiple : VALLEY_MULTIPLES) {
      space.add(trial.x, 1, step, multiple, valleyStep);
      space.add(trial.x, 1, trial.x, 1, at.x);
      if (box != null) {
        box.clamp(trial.x);
      }
      double gain = at.value - evaluator.evaluate(trial.x, trial.gradient) - decrease;
      if (gain >= Math.max(multiple * further / 4, negligible)) {
        space.add(step, 1, step, multiple, valleyStep);
        return multiple * further;
      }
    }
    restart(); // The model has learned from noise.
    return mustConfirm ? 0 : further;
  }

  /**
   * Runs conjugate gradients from the present residual, and fills {@code step}.
   *
   * @param share as for {@link #THOROUGH}
   * @param mayLengthen whether the model's history may grow if the steps run out
   */
  private Pass solve(
      Point<V> at,
      ValueScale scale,
      Equilibration<V> units,
      V step,
      double share,
      boolean mayLengthen) {
    double curvature = units.curvature();
    space.clear(step);
    double floor = share * scale.value() / units.spread() / units.spread();
    boolean quick = space.size() > SMALL && scaling.isIdentity();
    long plenty = 10 * space.size() + 10;
    long limit = Math.min(plenty, Math.max(LEAST_LIMIT, evaluator.count()));
    double leastCurvature = curvature;
    double decrease = 0;
    Step<V> last = null;
    End end = End.SETTLED;
    int steps = 0;
    for (; decrease <= FAR * scale.probe(); steps++) {
      double norm = scaling.gradientNorm(residual);
      double remaining = norm / curvature * norm;
      // Curvatures that differ widely hint at a narrower valley still, so they tighten the test.
      double enough = QUICK * scale.value() * Math.min(1, 30 * leastCurvature / curvature);
      if (remaining <= floor || (quick && steps > 1 && norm / leastCurvature * norm <= enough)) {
        end = End.SOLVED;
        break;
      }
      if (steps == limit && mayLengthen && model.lengthenHistory()) {
        steps = 0;
        last = null;
      } else if (steps == limit) {
        // With a history of n pairs, only noise outlasts that many steps.
        boolean onlyNoise = limit == plenty && space.size() <= Lbfgs.SMALL && model.hasFullMemory();
        end = onlyNoise ? End.SETTLED : End.OUT_OF_STEPS;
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
        return new Pass(Double.POSITIVE_INFINITY, steps, End.SETTLED);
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
      // The model keeps the last pair too.
      scaling.propose(model, at, at.gradient, last, direction);
    }
    return new Pass(decrease, steps, end);
  }

  /** Returns whether the model's direction goes downhill, and is not {@link #STALE}. */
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
