package dev.descent.internal.solve;

import org.jspecify.annotations.Nullable;

/**
 * Newton's method: d = -(H + τD)⁻¹g by Cholesky. τ is zero where H is positive definite, and
 * otherwise grows until the matrix factors. D is the identity in the variables' units, times the
 * largest diagonal element of H in those units.
 */
final class Newton<V> implements HessianModel<V> {
  private static final double GROWTH = 4;

  /** The least shift that factors leaves a nearly singular matrix, and so a wild step. */
  private static final double MARGIN = 2;

  /** A share of f. Newton's next step gains about its square. */
  private static final double SMALL_GAIN = 1e-4;

  private static final int INVERSE_ITERATIONS = 30;

  private final Space<V> space;
  private final SecondDerivatives<V> derivatives;
  private final Cholesky<V> hessian;
  private final V weights;
  private final V work;
  private final V units;

  /** Whether the last H needed no shift. */
  private boolean definite;

  /** Whether the last proposal came from the factor of the one before. */
  private boolean reused;

  private double valueWhenFactored;

  /** Where the search for a shift begins: a little under the last one. */
  private double firstShift = 1e-4;

  Newton(Evaluator<V> evaluator, Probe<V> probe, V units) {
    this.units = units;
    space = evaluator.space();
    hessian = space.cholesky();
    derivatives = new SecondDerivatives<>(evaluator, probe);
    weights = space.allocate();
    work = space.allocate();
  }

  @Override
  public boolean propose(Point<V> at, V gradient, @Nullable Step<V> last, V out) {
    if (last != null && finishesWithOldFactor(at, gradient, out)) {
      return true;
    }
    derivatives.hessian(at.x, hessian);
    definite = hessian.factor(0, weights);
    valueWhenFactored = at.value;
    if (!definite) {
      weighByUnits();
      double shift = factorShifted(firstShift);
      if (Double.isNaN(shift)) {
        return false;
      }
      firstShift = Math.max(shift / (MARGIN * GROWTH * GROWTH), space.epsilon() * space.epsilon());
    }
    space.scale(out, -1, gradient);
    hessian.solve(out);
    return true;
  }

  @Override
  public double exactSensitivity(V x) {
    if (!definite || !derivatives.areExact()) {
      return Double.NaN;
    }
    hessian.diagonal(work);
    space.multiply(work, work, x);
    return space.dot(work, x);
  }

  @Override
  public boolean worksInUnits() {
    return false;
  }

  /**
   * Inverse iteration with the shifted factor tends to the direction of least curvature. Here D is
   * the size of H's diagonal, so that the answer depends on no choice of units.
   */
  @Override
  public boolean negativeCurvature(Point<V> at, V out) {
    double decrease = Math.abs(valueWhenFactored - at.value);
    if (definite && decrease <= Math.sqrt(space.epsilon()) * Math.abs(at.value)) {
      return false; // H was positive definite a negligible step ago.
    }
    derivatives.hessian(at.x, hessian);
    hessian.diagonal(weights);
    space.magnitudes(weights, weights, largestOrOne(weights));
    double least = Math.sqrt(space.epsilon());
    double shift = hessian.factor(least, weights) ? Double.NaN : factorShifted(least);
    if (Double.isNaN(shift)) {
      return false;
    }
    space.map(Operation.FILL, out, 1, out);
    space.map(Operation.RANDOM, out, 0, out);
    for (int i = 0; i < INVERSE_ITERATIONS; i++) {
      space.scale(out, 1 / space.norm(out), out);
      space.multiply(work, weights, out);
      space.copy(out, work);
      hessian.solve(out);
      double shifted = space.dot(out, work); // vᵀ(H + τD)v
      space.multiply(work, weights, out);
      double size = space.dot(out, work);
      if (shifted < 0.95 * shift * size) {
        // Long enough for the curvature to change f by its own size, if f has one.
        double change = at.value == 0 ? 1 : Math.abs(at.value);
        space.scale(out, Math.sqrt(change / (shift * size - shifted)), out);
        return true;
      }
    }
    return false;
  }

  /**
   * After a step that gained little, H has hardly changed. If the old factor then shows that the
   * run is over, a new one would only cost n³/3 to say the same.
   */
  private boolean finishesWithOldFactor(Point<V> at, V gradient, V out) {
    double scale = Math.min(Math.abs(at.value), exactSensitivity(at.x));
    reused = !reused && Math.abs(valueWhenFactored - at.value) <= SMALL_GAIN * scale;
    if (reused) {
      space.scale(out, -1, gradient);
      hessian.solve(out);
      reused = -space.dot(gradient, out) <= SMALL_GAIN * SMALL_GAIN * scale;
      valueWhenFactored = at.value;
    }
    return reused;
  }

  private void weighByUnits() {
    hessian.diagonal(weights);
    space.multiply(weights, weights, units);
    space.multiply(weights, weights, units);
    space.map(Operation.RECIPROCAL, weights, largestOrOne(weights), units);
    space.divide(weights, weights, units);
  }

  /** Returns the shift with which the matrix was factored, or NaN if none will do. */
  private double factorShifted(double first) {
    double limit = 1 / (space.epsilon() * space.epsilon());
    for (double shift = first; shift < limit; shift *= GROWTH) {
      if (hessian.factor(shift, weights) && hessian.factor(MARGIN * shift, weights)) {
        return MARGIN * shift;
      }
    }
    return Double.NaN;
  }

  private double largestOrOne(V vector) {
    double largest = space.maxAbs(vector);
    return largest > 0 && Double.isFinite(largest) ? largest : 1;
  }
}
