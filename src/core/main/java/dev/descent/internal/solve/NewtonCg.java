package dev.descent.internal.solve;

import dev.descent.internal.solve.ConjugateGradients.Finding;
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
  private final Scaling<V> scaling;
  private final ConjugateGradients<V> solver;
  private double lastNorm;

  NewtonCg(Evaluator<V> evaluator, Scaling<V> scaling, Probe<V> probe, Point<V> at) {
    this.scaling = scaling;
    space = evaluator.space();
    boolean exact = evaluator.problem().hasSecondDerivatives();
    solver = new ConjugateGradients<>(evaluator, scaling, probe, at, exact);
  }

  @Override
  public boolean propose(Point<V> at, V gradient, @Nullable Step<V> last, V out) {
    double norm = scaling.gradientNorm(gradient);
    double ratio = norm / lastNorm;
    double share = Math.clamp(0.9 * ratio * ratio, Math.sqrt(space.epsilon()), LOOSEST);
    solver.start(out, lastNorm == 0 ? norm : solver.curvature());
    lastNorm = norm;
    // n steps suffice in exact arithmetic; rounding can call for a few times more.
    for (long steps = 0;
        steps < 4 * space.size() && solver.residualNorm() > share * norm;
        steps++) {
      if (space.size() <= Scaling.SMALL) {
        solver.remember();
      }
      if (solver.step(out) != Finding.CURVED) {
        break;
      }
    }
    return solver.decrease() > 0;
  }

  @Override
  public void restart() {
    lastNorm = 0;
  }

  @Override
  public boolean worksInUnits() {
    return false;
  }
}
