package dev.descent.internal.solve;

import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** The user's residuals, with the user's Jacobian or one from differences. */
public final class ResidualProblem {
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

  /** Returns the relative error of the Jacobian's columns. */
  double jacobianPrecision() {
    return jacobian == null ? 1e-10 : Math.ulp(1.0);
  }
}
