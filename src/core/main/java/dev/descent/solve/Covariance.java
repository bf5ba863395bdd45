package dev.descent.solve;

import static java.util.Objects.requireNonNull;

import dev.descent.internal.solve.Covariances;
import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * The estimated covariance of fitted variables. For a sum of squares use {@link
 * LeastSquares#covariance}, and for a likelihood {@link #of}.
 */
public final class Covariance {
  private final double[] rowMajor;
  private final int size;

  Covariance(double[] rowMajor, int size) {
    this.rowMajor = rowMajor;
    this.size = size;
  }

  /**
   * Returns the inverse of the objective's Hessian, which is the covariance of a maximum-likelihood
   * estimate. The Hessian comes from differences of the gradient, at about 25n evaluations, or for
   * {@link Objective#numeric} from differences of the value, at about 6n². Their steps follow the
   * noise in the objective, and longer steps must confirm the result.
   *
   * @param negativeLogLikelihood summed over the data, not averaged. It is called on both sides of
   *     {@code x}, whatever bounds the fit had
   * @param x its minimum
   * @throws IllegalArgumentException if the Hessian is not positive definite or does not fit, or if
   *     the objective is too noisy to give it
   */
  public static Covariance of(Objective negativeLogLikelihood, double[] x) {
    requireNonNull(negativeLogLikelihood, "negativeLogLikelihood");
    Checks.requireVariables(x.length);
    Objective objective =
        negativeLogLikelihood instanceof NumericObjective numeric
            ? (point, _) -> numeric.function().applyAsDouble(point)
            : negativeLogLikelihood;
    ArrayProblem problem = new ArrayProblem(objective, new Curvature.Unknown());
    boolean hasGradient = !(negativeLogLikelihood instanceof NumericObjective);
    return new Covariance(Covariances.ofObjective(problem, hasGradient, x.clone()), x.length);
  }

  /** Returns a copy of the n x n matrix. */
  public double[][] matrix() {
    return IntStream.range(0, size)
        .mapToObj(i -> Arrays.copyOfRange(rowMajor, i * size, (i + 1) * size))
        .toArray(double[][]::new);
  }

  /** Returns the square roots of the diagonal. */
  public double[] standardErrors() {
    return IntStream.range(0, size).mapToDouble(i -> Math.sqrt(rowMajor[i * size + i])).toArray();
  }

  @Override
  public String toString() {
    return "Covariance with standard errors " + Arrays.toString(standardErrors());
  }
}
