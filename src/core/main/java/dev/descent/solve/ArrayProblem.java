package dev.descent.solve;

import static java.util.Objects.requireNonNull;

import dev.descent.internal.solve.Problem;

/** The user's functions of arrays, which the solver calls with its own vectors. */
record ArrayProblem(Objective objective, Curvature curvature) implements Problem<double[]> {
  ArrayProblem {
    requireNonNull(objective, "objective");
    if (curvature instanceof Curvature.TensorMatrix
        || curvature instanceof Curvature.TensorProduct) {
      throw new IllegalArgumentException(
          "This solver's second derivatives take tensors, but the objective takes arrays;"
              + " use Solver.newton or Solver.newtonCg");
    }
  }

  @Override
  public double evaluate(double[] x, double[] gradient) {
    return objective.evaluate(x, gradient);
  }

  @Override
  public boolean hasSecondDerivatives() {
    return !(curvature instanceof Curvature.Unknown);
  }

  @Override
  public void hessian(double[] x, double[] rowMajor) {
    ((Curvature.ArrayMatrix) curvature).function().evaluate(x, rowMajor);
  }

  @Override
  public void hessianProduct(double[] x, double[] vector, double[] product) {
    ((Curvature.ArrayProduct) curvature).function().evaluate(x, vector, product);
  }

  @Override
  public boolean hasNumericGradient() {
    return objective instanceof NumericObjective;
  }

  @Override
  public void fromArray(double[] values, double[] out) {
    System.arraycopy(values, 0, out, 0, values.length);
  }

  @Override
  public double[] toArray(double[] x) {
    return x.clone();
  }
}
