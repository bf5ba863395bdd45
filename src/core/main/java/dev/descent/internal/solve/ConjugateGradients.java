package dev.descent.internal.solve;

import dev.descent.internal.solve.HessianModel.Step;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/**
 * Solves Hd = -g by preconditioned conjugate gradients, one step at a time, so that each caller has
 * its own test for when to stop. A product with H is the user's, or comes from a {@link Probe}.
 *
 * <p>It runs L-BFGS with exact line searches on f's second-order expansion, which is the same
 * method (Nazareth, 1979). In that form a longer history makes up for rounding and for inexact
 * products, which would undo the conjugacy of the directions where H is ill conditioned.
 */
final class ConjugateGradients<V> {
  /** What a step has met. */
  enum Finding {
    /** Positive curvature, so that the method can go on. */
    CURVED,
    /** Curvature that is negative or too small to measure, so that the expansion has no minimum. */
    NO_MINIMUM,
    /** A slope that is only the gradient's rounding, as along exactly collinear columns. */
    NOISE,
    NOT_FINITE
  }

  private final Space<V> space;
  private final Evaluator<V> evaluator;
  private final Scaling<V> scaling;
  private final Probe<V> probe;
  private final Point<V> at;
  private final boolean exactProducts;
  private final Lbfgs<V> model;
  private final V direction;

  /** The expansion's gradient at the end of the step so far. */
  private final V residual;

  private @Nullable Step<V> last;
  private double residualNorm;
  private double decrease;
  private double curvature;

  ConjugateGradients(
      Evaluator<V> evaluator,
      Scaling<V> scaling,
      Probe<V> probe,
      Point<V> at,
      boolean exactProducts) {
    this.evaluator = evaluator;
    this.scaling = scaling;
    this.probe = probe;
    this.at = at;
    this.exactProducts = exactProducts;
    space = evaluator.space();
    model = new Lbfgs<>(space, OptionalInt.of(1));
    direction = space.allocate();
    residual = space.allocate();
  }

  /**
   * Starts from d = 0, which it keeps in {@code solution}.
   *
   * @param typicalCurvature an estimate of f's second derivative along one unit
   */
  void start(V solution, double typicalCurvature) {
    space.clear(solution);
    space.copy(residual, at.gradient);
    decrease = 0;
    curvature = typicalCurvature;
    restart();
  }

  /**
   * Forgets the directions so far, and goes on from the present d in the variables that are free.
   */
  void restart() {
    ActiveSet<V> box = evaluator.box();
    if (box != null) {
      box.mask(residual);
    }
    model.restart();
    last = null;
    residualNorm = scaling.gradientNorm(residual);
  }

  /** Returns the length of Hd + g in units. */
  double residualNorm() {
    return residualNorm;
  }

  /** Returns by how much d lowers the expansion. */
  double decrease() {
    return decrease;
  }

  /** Returns the size of f's second derivative along one unit of the last direction. */
  double curvature() {
    return curvature;
  }

  /** Makes room for one more direction, and returns whether there is room for n of them. */
  boolean remember() {
    return model.grow();
  }

  /** Adds the best multiple of the next direction to the solution. */
  Finding step(V solution) {
    ActiveSet<V> box = evaluator.box();
    boolean proposed = scaling.propose(model, at, residual, last, direction);
    double guess = proposed ? -space.dot(residual, direction) : 0; // Of dᵀHd.
    if (!(guess > 0 && Double.isFinite(guess))) {
      model.restart();
      scaling.steepestDescent(direction, residual, residualNorm / curvature);
      guess = -space.dot(residual, direction);
    }
    Point<V> change = probe.change();
    if (exactProducts) {
      space.copy(change.x, direction);
      space.clear(change.gradient);
      evaluator.problem().hessianProduct(at.x, change.x, change.gradient);
    } else if (!probe.measure(direction, guess)) {
      return Finding.NOT_FINITE;
    } else if (probe.foundOnlyGradientNoise()) {
      return Finding.NOISE;
    }
    if (box != null) {
      box.mask(change.gradient);
    }
    double sy = exactProducts ? space.dot(change.x, change.gradient) : probe.curvature();
    double slope = space.dot(residual, change.x);
    if (slope == 0 || !Double.isFinite(sy)) {
      return slope == 0 ? Finding.NOISE : Finding.NOT_FINITE;
    }
    // Without a minimum, go as far as the opposite curvature suggests or f changes by its scale.
    double flat = slope / probe.scale() * slope;
    boolean curved = sy > Math.sqrt(space.epsilon()) * flat;
    double multiple = -slope / (curved ? sy : Math.max(-sy, flat));
    decrease -= multiple * slope / 2;
    space.add(solution, 1, solution, multiple, change.x);
    space.add(residual, 1, residual, multiple, change.gradient);
    residualNorm = scaling.gradientNorm(residual);
    double length = scaling.stepNorm(change.x);
    curvature = sy == 0 ? curvature : Math.abs(sy) / length / length;
    last = new Step<>(change, 1, -Math.abs(slope) * space.epsilon());
    return curved ? Finding.CURVED : Finding.NO_MINIMUM;
  }
}
