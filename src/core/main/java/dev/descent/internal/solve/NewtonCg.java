package dev.descent.internal.solve;

import org.jspecify.annotations.Nullable;

/**
 * Truncated Newton: conjugate gradients on Hd = -g, from Hessian-vector products alone. They stop
 * at negative curvature, or once the residual is a small share of g. That share shrinks as fast as
 * the gradient does (Eisenstat and Walker, 1996), which keeps convergence superlinear at any scale
 * of f.
 */
final class NewtonCg<V> implements HessianModel<V> {
  private static final double LOOSEST = 0.1;

  private final Space<V> space;
  private final Evaluator<V> evaluator;
  private final V residual;
  private final V search;
  private final V product;
  private final V probe;
  private @Nullable V units;
  private double lastGradientNorm;

  NewtonCg(Space<V> space, Evaluator<V> evaluator) {
    this.space = space;
    this.evaluator = evaluator;
    residual = space.allocate();
    search = space.allocate();
    product = space.allocate();
    probe = space.allocate();
  }

  @Override
  public boolean propose(Point<V> at, V gradient, @Nullable Step<V> last, V out) {
    double gradientNorm = space.norm(gradient);
    double ratio = gradientNorm / lastGradientNorm;
    double share = Math.clamp(0.9 * ratio * ratio, Math.sqrt(space.epsilon()), LOOSEST);
    lastGradientNorm = gradientNorm;
    V x = at.x;
    double size = size(x);

    // The right side has length 1, so that no product leaves the range when f is scaled.
    space.clear(out);
    space.scale(residual, -1 / gradientNorm, gradient);
    space.copy(search, residual);
    double square = space.dot(residual, residual);
    long steps = 0;
    // n steps suffice in exact arithmetic; rounding can call for a few times more.
    for (; steps < 4 * space.size() && square > share * share; steps++) {
      multiply(x, gradient, size);
      double curvature = space.dot(search, product);
      if (!Double.isFinite(curvature)) {
        break;
      }
      if (curvature <= 0) {
        // f falls along this line too: go as far as the opposite curvature suggests, or x is large.
        double reach =
            curvature < 0 ? gradientNorm / -curvature * square : size / space.norm(search);
        space.add(out, 1, out, reach, search);
        return true;
      }
      space.add(out, 1, out, gradientNorm / curvature * square, search);
      space.add(residual, 1, residual, -square / curvature, product);
      double previous = square;
      square = space.dot(residual, residual);
      space.add(search, 1, residual, square / previous, search);
    }
    return steps > 0;
  }

  @Override
  public void restart(@Nullable V units) {
    this.units = units;
  }

  /** Returns a length, in units, over which f is expected to change a good deal. */
  private double size(V x) {
    if (units == null) {
      double norm = space.norm(x);
      return norm > 0 ? norm : 1;
    }
    space.divide(probe, x, units);
    return Math.max(1, Math.sqrt(Math.sqrt(space.epsilon())) * space.norm(probe));
  }

  /** product = H search, by one forward difference of the gradient if need be. */
  private void multiply(V x, V gradient, double size) {
    V along = search;
    if (units != null) {
      along = probe;
      space.multiply(along, search, units);
    }
    boolean exact = evaluator.problem().hasSecondDerivatives();
    double step = exact ? 0 : Math.sqrt(evaluator.gradientPrecision()) * size / space.norm(search);
    if (exact) {
      space.clear(product);
      evaluator.problem().hessianProduct(x, along, product);
    } else {
      space.add(probe, 1, x, step, along);
      evaluator.evaluate(probe, product);
    }
    if (units != null) {
      space.multiply(product, product, units);
    }
    if (!exact) {
      space.add(product, 1, product, -1, gradient);
      space.scale(product, 1 / step, product);
    }
  }
}
