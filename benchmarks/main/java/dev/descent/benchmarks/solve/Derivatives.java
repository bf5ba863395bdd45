package dev.descent.benchmarks.solve;

import java.util.Arrays;
import org.hipparchus.analysis.differentiation.DSFactory;
import org.hipparchus.analysis.differentiation.DerivativeStructure;

/** Moves arrays into and out of Hipparchus's automatic differentiation. */
final class Derivatives {
  private Derivatives() {}

  /** Returns variables that carry their derivatives up to an order. */
  static DerivativeStructure[] variables(double[] x, int order) {
    DSFactory factory = new DSFactory(x.length, order);
    DerivativeStructure[] variables = new DerivativeStructure[x.length];
    Arrays.setAll(variables, j -> factory.variable(j, x[j]));
    return variables;
  }

  /** Writes the gradient from {@code out[at]} on, and returns the value. */
  static double gradient(DerivativeStructure f, double[] out, int at) {
    for (int j = 0; j < f.getFreeParameters(); j++) {
      out[at + j] = partial(f, j);
    }
    return f.getValue();
  }

  static void hessian(DerivativeStructure f, double[] rowMajor) {
    int n = f.getFreeParameters();
    Arrays.setAll(rowMajor, k -> partial(f, k / n, k % n));
  }

  private static double partial(DerivativeStructure f, int... variables) {
    int[] orders = new int[f.getFreeParameters()];
    for (int variable : variables) {
      orders[variable]++;
    }
    return f.getPartialDerivative(orders);
  }
}
