package dev.descent.internal.solve;

import static dev.descent.internal.solve.Covariances.undetermined;

import java.util.Arrays;
import java.util.stream.IntStream;
import org.ejml.data.DMatrixRMaj;
import org.ejml.dense.row.CommonOps_DDRM;
import org.ejml.dense.row.factory.DecompositionFactory_DDRM;
import org.ejml.interfaces.decomposition.EigenDecomposition_F64;

/**
 * Inverts the Hessian of a negative log-likelihood, which it takes from central differences.
 *
 * <p>Differences along the variables lose the small eigenvalues of nearly collinear ones. So they
 * are taken again along the eigenvectors that the last round found, each scaled by its curvature,
 * until the Hessian is well conditioned in those axes.
 */
final class InverseHessian {
  private static final int MAX_ROUNDS = 6;
  private static final int MAX_TRIES = 12;

  /** The least eigenvalue that will do, in axes that give the Hessian a diagonal of about 1. */
  private static final double WELL_CONDITIONED = 0.05;

  /**
   * Rounding gives even exactly collinear variables some curvature. It shows as a variance
   * inflation factor, Hᵢᵢ times the variance, above this.
   */
  private static final double MAX_INFLATION = 1e18;

  private final Problem<double[]> problem;
  private final boolean hasGradient;
  private final double[] x;
  private final int size;
  private final double value;

  /** The aᵀHa that each axis a is scaled to. At 1 it would be one standard error long. */
  private final double targetCurvature;

  InverseHessian(Problem<double[]> problem, boolean hasGradient, double[] x) {
    this.problem = problem;
    this.hasGradient = hasGradient;
    this.x = x;
    size = x.length;
    value = Covariances.requireFinite(problem.evaluate(x, new double[size]));
    // The less precise the differences, the longer their steps must be.
    boolean fp32 = value == (float) value;
    double share = fp32 ? 1e-2 : hasGradient ? 1e-6 : 1e-4;
    double least = (fp32 ? Math.ulp(1f) : Math.ulp(1.0)) * (hasGradient ? 1 : 1e4);
    double magnitude = value == 0 ? 1 : Math.abs(value);
    targetCurvature = Math.max(share * Math.min(1, magnitude), least * magnitude);
  }

  double[] compute() {
    double[][] axes = new double[size][size];
    double[] diagonal = new double[size];
    for (int i = 0; i < size; i++) {
      axes[i][i] = 1e-4 * (x[i] == 0 ? 1 : Math.abs(x[i]));
    }
    int weakest = 0;
    for (int round = 0; round < MAX_ROUNDS; round++) {
      for (int k = 0; k < size; k++) {
        double curvature = stretch(axes[k]);
        if (!(curvature > 0)) {
          throw undetermined("The Hessian is not positive definite", round == 0 ? k : weakest);
        }
        diagonal[k] = round == 0 ? curvature / axes[k][k] / axes[k][k] : diagonal[k];
      }
      EigenDecomposition_F64<DMatrixRMaj> eigen = DecompositionFactory_DDRM.eig(size, true, true);
      if (!eigen.decompose(hessianAlong(axes))) {
        throw new ArithmeticException("The Hessian's eigenvalues did not converge");
      }
      double[][] rotation = new double[size][];
      double least = Double.POSITIVE_INFINITY;
      for (int k = 0; k < size; k++) {
        double eigenvalue = eigen.getEigenvalue(k).real;
        double[] vector = eigen.getEigenVector(k).data;
        weakest = round == 0 && eigenvalue < least ? largestElement(vector) : weakest;
        least = Math.min(least, eigenvalue);
        double root = Math.sqrt(Math.max(Math.abs(eigenvalue), Math.ulp(1.0)));
        rotation[k] = Arrays.stream(vector).map(element -> element / root).toArray();
      }
      DMatrixRMaj rotated =
          CommonOps_DDRM.mult(new DMatrixRMaj(rotation), new DMatrixRMaj(axes), null);
      if (least > WELL_CONDITIONED) {
        return checked(
            CommonOps_DDRM.multTransA(1 / targetCurvature, rotated, rotated, null), diagonal);
      }
      axes = rotated.get2DData();
    }
    throw undetermined("The Hessian is singular", weakest);
  }

  private double[] checked(DMatrixRMaj covariance, double[] diagonal) {
    for (int i = 0; i < size; i++) {
      if (!(diagonal[i] * covariance.get(i, i) < MAX_INFLATION)) {
        throw undetermined("The Hessian is singular", i);
      }
    }
    return covariance.data;
  }

  /** Scales an axis until its aᵀHa is near the target, and returns that product. */
  private double stretch(double[] axis) {
    boolean leftDomain = false;
    for (int tries = 0; tries < MAX_TRIES; tries++) {
      for (int j = 0; j < size; j++) {
        // Rounded so that x takes the step exactly.
        axis[j] = Math.copySign((Math.abs(x[j]) + Math.abs(axis[j])) - Math.abs(x[j]), axis[j]);
      }
      double curvature = difference(axis, new double[size]);
      leftDomain |= !Double.isFinite(curvature);
      double factor =
          Double.isFinite(curvature) ? Math.sqrt(targetCurvature / Math.abs(curvature)) : 1e-4;
      if (factor > 0.7 && factor < 1.4) {
        return curvature;
      }
      Arrays.setAll(axis, j -> axis[j] * Math.clamp(factor, 1e-4, 1e4));
    }
    if (leftDomain) {
      throw new IllegalArgumentException(
          "The objective is not finite beside x, so there is no covariance. It needs values on both"
              + " sides of x, which a minimum on the edge of the domain does not have");
    }
    return Double.NaN;
  }

  /** Returns aᵀHb over the target curvature, for each two axes. */
  private DMatrixRMaj hessianAlong(double[][] axes) {
    DMatrixRMaj hessian = new DMatrixRMaj(size, size);
    double[] product = new double[size];
    for (int k = 0; k < size; k++) {
      double[] a = axes[k];
      hessian.set(k, k, difference(a, product) / targetCurvature);
      for (int l = 0; l < k; l++) {
        double[] b = axes[l];
        double element =
            hasGradient
                ? dot(product, b)
                : (difference(plus(a, 1, b), product) - difference(plus(a, -1, b), product)) / 4;
        hessian.set(k, l, element / targetCurvature);
        hessian.set(l, k, element / targetCurvature);
      }
    }
    return hessian;
  }

  /** Returns aᵀHa, and fills Ha if there is a gradient. */
  private double difference(double[] axis, double[] product) {
    double[] ahead = new double[size];
    double[] behind = new double[size];
    double rise = problem.evaluate(plus(x, 1, axis), ahead) - value;
    rise += problem.evaluate(plus(x, -1, axis), behind) - value;
    Arrays.setAll(product, j -> (ahead[j] - behind[j]) / 2);
    return hasGradient && Double.isFinite(rise) ? dot(product, axis) : rise;
  }

  private static double[] plus(double[] u, double multiple, double[] v) {
    return IntStream.range(0, u.length).mapToDouble(j -> u[j] + multiple * v[j]).toArray();
  }

  private static double dot(double[] u, double[] v) {
    return IntStream.range(0, u.length).mapToDouble(j -> u[j] * v[j]).sum();
  }

  private static int largestElement(double[] vector) {
    return IntStream.range(0, vector.length)
        .reduce(0, (a, b) -> Math.abs(vector[b]) > Math.abs(vector[a]) ? b : a);
  }
}
