package dev.descent.internal.solve;

import org.jspecify.annotations.Nullable;

/**
 * BFGS and DFP. The inverse Hessian is kept as G = RᵀR and updated by a rank-one change of R
 * (Brodlie, Gourlay and Greenstadt, 1973). That is the textbook update in exact arithmetic, but
 * rounding cannot make G indefinite, and R has only the square root of its condition number.
 */
final class DenseQuasiNewton<V> implements HessianModel<V> {
  private final Space<V> space;
  private final boolean dfp;
  private final Matrix<V> root;

  /** R g for the last proposal d, so that d = -Rᵀ rootGradient. */
  private final V rootGradient;

  private final V rootY;
  private final V work;
  private boolean started;

  private DenseQuasiNewton(Space<V> space, boolean dfp) {
    this.space = space;
    this.dfp = dfp;
    root = space.matrix();
    rootGradient = space.allocate();
    rootY = space.allocate();
    work = space.allocate();
  }

  static <V> HessianModel<V> bfgs(Space<V> space) {
    return new DenseQuasiNewton<>(space, false);
  }

  static <V> HessianModel<V> dfp(Space<V> space) {
    return new DenseQuasiNewton<>(space, true);
  }

  @Override
  public boolean propose(Point<V> at, V gradient, @Nullable Step<V> last, V out) {
    if (last != null) {
      learn(last);
    }
    if (started) {
      root.multiply(rootGradient, gradient);
      root.multiplyTransposed(out, rootGradient);
      space.scale(out, -1, out);
    }
    return started;
  }

  @Override
  public void restart() {
    started = false;
  }

  /** The nearer the searches are to exact, the more DFP behaves like BFGS (Dixon, 1972). */
  @Override
  public double curvatureConstant() {
    return dfp ? 0.2 : 0.9;
  }

  private void learn(Step<V> step) {
    V s = step.change().x;
    V y = step.change().gradient;
    double sy = space.dot(s, y);
    if (!step.isUsable(sy, space)) {
      return;
    }
    if (!started) {
      double scale = Math.sqrt(sy) / space.norm(y); // G = (sᵀy / yᵀy) I, after Shanno and Phua
      if (!(space.round(scale) > 0 && Double.isFinite(space.round(scale)))) {
        return;
      }
      root.setIdentity(scale);
      space.scale(rootGradient, -1 / (scale * step.multiple()), s);
      started = true;
    }
    root.multiply(rootY, y);
    if (dfp) {
      updateDfp(s, sy);
    } else {
      updateBfgs(s, sy, step.multiple());
    }
  }

  /** B += yyᵀ/(yᵀs) - Bs sᵀB/(sᵀBs), where B = G⁻¹ and so Bs = -multiple g. */
  private void updateBfgs(V s, double sy, double multiple) {
    double sbs = multiple * multiple * space.dot(rootGradient, rootGradient);
    space.add(work, -multiple / (Math.sqrt(sy) * Math.sqrt(sbs)), rootGradient, -1 / sy, rootY);
    root.addOuter(work, s);
  }

  /**
   * G += ssᵀ/(sᵀy) - Gy yᵀG/(yᵀGy). That soon shrinks a G that is too large, but takes thousands of
   * steps to enlarge one that is too small (Powell, 1986). So where yᵀGy is less than sᵀy, G is
   * first scaled up until they are equal (Oren and Luenberger, 1974).
   */
  private void updateDfp(V s, double sy) {
    double ygy = space.dot(rootY, rootY);
    if (ygy < sy) {
      root.scale(Math.sqrt(sy / ygy));
      space.scale(rootY, Math.sqrt(sy / ygy), rootY);
      ygy = sy;
    }
    root.multiplyTransposed(work, rootY);
    space.add(work, 1 / (Math.sqrt(sy) * Math.sqrt(ygy)), s, -1 / ygy, work);
    root.addOuter(rootY, work);
  }
}
