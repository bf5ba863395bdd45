package dev.descent.internal.solve;

import java.util.Arrays;

/**
 * Corrects a Jacobian from differences along the directions in which its columns nearly cancel, as
 * an intercept's and a timestamp's do. The columns' errors would hide the slope there, and the fit
 * would stop as if they were collinear. A long step along the direction itself measures it.
 */
final class WeakDirections {
  /** Singular values below this share of the largest are measured again. */
  private static final double WEAK = 1e-7;

  /** The corrected Jacobian is trusted no further than this. */
  private static final double BEST_PRECISION = 1e-14;

  /** Steps to try, as shares of the residuals' terms. A shorter one would beat no column. */
  private static final double[] STEPS = {1, 1e-2, 1e-4};

  /** The residuals are linear enough if their second difference is this share of their first. */
  private static final double MAX_NONLINEARITY = 1e-2;

  private static final double EPSILON = Math.ulp(1.0);

  private final ResidualProblem problem;
  private final ScaledJacobian jacobian;
  private final double[] x;
  private final double[] residuals;

  /** Takes a Jacobian that has just been factored at x. */
  WeakDirections(ResidualProblem problem, ScaledJacobian jacobian, double[] x, double[] residuals) {
    this.problem = problem;
    this.jacobian = jacobian;
    this.x = x;
    this.residuals = residuals;
  }

  /**
   * Corrects the Jacobian and factors it again, if it has weak directions. Returns false if it is
   * then not finite.
   *
   * @param precision the relative error of the columns
   */
  boolean correct(double precision) {
    // The residuals are rounded at the size of the terms that make them up.
    double terms = Math.sqrt(Arrays.stream(residuals).map(r -> r * r).sum());
    for (int j = 0; j < x.length; j++) {
      terms += Math.abs(x[j]) * jacobian.columnNorm(j);
    }
    double worst = 0;
    for (double[] direction : jacobian.weakDirections(WEAK)) {
      worst = Math.max(worst, correctAlong(direction, terms));
      if (worst >= precision) {
        break; // The rank cannot be judged more finely now.
      }
    }
    return worst == 0 || jacobian.factor(residuals, Math.clamp(worst, BEST_PRECISION, precision));
  }

  /** Returns the error of the new slope, or infinity if no step was linear enough to give one. */
  private double correctAlong(double[] direction, double terms) {
    double[] ahead = new double[residuals.length];
    double[] behind = new double[residuals.length];
    for (double share : STEPS) {
      double step = share * terms;
      problem.evaluate(moved(step, direction), ahead);
      problem.evaluate(moved(-step, direction), behind);
      double first = 0;
      double second = 0;
      for (int i = 0; i < residuals.length; i++) {
        first = Math.hypot(first, ahead[i] - behind[i]);
        second = Math.hypot(second, ahead[i] + behind[i] - 2 * residuals[i]);
      }
      double rounding = Evaluator.ROUNDINGS * EPSILON * terms;
      if (step > 0 && Double.isFinite(first) && second <= MAX_NONLINEARITY * first + rounding) {
        Arrays.setAll(ahead, i -> (ahead[i] - behind[i]) / (2 * step));
        jacobian.setSlopes(direction, ahead);
        return EPSILON / share;
      }
    }
    return Double.POSITIVE_INFINITY;
  }

  private double[] moved(double step, double[] direction) {
    double[] point = new double[x.length];
    Arrays.setAll(point, j -> x[j] + step * direction[j]);
    return point;
  }
}
