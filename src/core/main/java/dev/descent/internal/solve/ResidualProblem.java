package dev.descent.internal.solve;

import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** The user's residuals, with the user's Jacobian or one from differences. */
public final class ResidualProblem {
  /** The relative error of a column from central differences: about ε to the power 2/3. */
  private static final double DIFFERENCES_PRECISION = 1e-10;

  private final int count;
  private final Differences.Function residuals;
  private final Differences.@Nullable Function jacobian;
  private final EvaluationCounter counter;
  private final Differences differences;

  public ResidualProblem(
      int count,
      int variables,
      Differences.Function residuals,
      Differences.@Nullable Function jacobian,
      EvaluationCounter counter) {
    this.count = count;
    this.residuals = residuals;
    this.jacobian = jacobian;
    this.counter = counter;
    differences = new Differences(residuals, variables, count, Constraints.NONE, counter);
  }

  int count() {
    return count;
  }

  /** Fills the residuals, and returns the sum of their squares. */
  double evaluate(double[] x, double[] out) {
    counter.increment();
    Arrays.fill(out, 0);
    residuals.evaluate(x, out);
    double sum = 0;
    for (double residual : out) {
      sum += residual * residual;
    }
    return sum;
  }

  boolean hasJacobian() {
    return jacobian != null;
  }

  /** The last argument is as in {@link Differences#jacobian}. */
  void jacobian(double[] x, double[] residualsAtX, double[] rowMajor, boolean precise) {
    if (jacobian == null) {
      differences.jacobian(x, residualsAtX, rowMajor, precise);
    } else {
      Arrays.fill(rowMajor, 0);
      jacobian.evaluate(x, rowMajor);
    }
  }

  /** Fills and factors the Jacobian at x, and returns false if it is not finite. */
  boolean linearize(double[] x, double[] residualsAtX, ScaledJacobian out, boolean precise) {
    jacobian(x, residualsAtX, out.elements(), precise);
    if (jacobian != null) {
      return out.factor(residualsAtX, Math.ulp(1.0));
    }
    return out.factor(residualsAtX, DIFFERENCES_PRECISION)
        && (!precise
            || new WeakDirections(this, out, x, residualsAtX).correct(DIFFERENCES_PRECISION));
  }
}
