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
 * until the Hessian is well conditioned in those axes. The {@link Noise} sets the length of the
 * steps, and steps twice as long must give the same result.
 */
final class InverseHessian {
  private static final int MAX_ROUNDS = 6;

  /** The relative error that the variance may have along any direction. */
  private static final double ACCURACY = 0.03;

  /** The lengths of the lines along which the noise is measured, in standard errors. */
  private static final double[] NOISE_SPANS = {1, -2, 4};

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
  private double targetCurvature;

  /** Whether f was not finite at some step along the last axis. */
  private boolean leftDomain;

  InverseHessian(Problem<double[]> problem, boolean hasGradient, double[] x) {
    this.problem = problem;
    this.hasGradient = hasGradient;
    this.x = x;
    size = x.length;
    value = Covariances.requireFinite(problem.evaluate(x, new double[size]));
  }

  double[] compute() {
    double[][] axes = new double[size][size];
    double[] diagonal = new double[size];
    for (int i = 0; i < size; i++) {
      axes[i][i] = Math.max(Math.sqrt(Math.ulp(1.0)), Math.ulp(x[i]));
    }
    // A log-likelihood has the scale 1. A smaller f may be in other units, unless it is noise.
    double scale = value == 0 ? 1 : Math.min(1, Math.abs(value));
    double noise = measureNoise(axes, scale);
    double least = noise / Probe.MOST_ROUNDING / Probe.MOST_ROUNDING;
    scale = scale > least ? scale : 1;
    targetCurvature = Math.sqrt(noise * Math.max(least, scale));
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
      double lowest = Double.POSITIVE_INFINITY;
      for (int k = 0; k < size; k++) {
        double eigenvalue = eigen.getEigenvalue(k).real;
        double[] vector = eigen.getEigenVector(k).data;
        weakest = round == 0 && eigenvalue < lowest ? largestElement(vector) : weakest;
        lowest = Math.min(lowest, eigenvalue);
        double root = Math.sqrt(Math.max(Math.abs(eigenvalue), Math.ulp(1.0)));
        rotation[k] = Arrays.stream(vector).map(element -> element / root).toArray();
      }
      DMatrixRMaj rotated =
          CommonOps_DDRM.mult(new DMatrixRMaj(rotation), new DMatrixRMaj(axes), null);
      axes = rotated.get2DData();
      if (lowest > WELL_CONDITIONED) {
        DMatrixRMaj covariance =
            CommonOps_DDRM.multTransA(1 / targetCurvature, rotated, rotated, null);
        requireDetermined(covariance, diagonal);
        requireRepeatable(axes, scale, noise, weakest);
        return covariance.data;
      }
    }
    throw undetermined("The Hessian is singular", weakest);
  }

  private void requireDetermined(DMatrixRMaj covariance, double[] diagonal) {
    for (int i = 0; i < size; i++) {
      if (!(diagonal[i] * covariance.get(i, i) < MAX_INFLATION)) {
        throw undetermined("The Hessian is singular", i);
      }
    }
  }

  /** Returns the noise in f over long lines, which show an inner loop's jumps too. */
  private double measureNoise(double[][] axes, double scale) {
    targetCurvature = scale;
    double[] direction = new double[size];
    for (int i = 0; i < size; i++) {
      double[] axis = axes[i].clone();
      direction[i] =
          Double.isNaN(findLength(axis)) ? 0 : (i % 2 == 0 ? axis[i] : -axis[i]) / Noise.SPAN;
    }
    double noise = Math.ulp(1.0) * Math.max(Math.abs(value), scale);
    for (double errors : NOISE_SPANS) {
      Noise.Line line =
          (t, out) -> out[0] = problem.evaluate(plus(x, errors * t, direction), new double[size]);
      noise = Math.max(noise, Noise.along(line, new double[] {value}));
    }
    return noise;
  }

  /**
   * Takes the axes in which the Hessian has come out as the identity, and requires that it does so
   * again from steps twice as long. The values must confirm what the gradients show.
   */
  private void requireRepeatable(double[][] axes, double scale, double noise, int weakest) {
    double[][] longer =
        Arrays.stream(axes).map(axis -> exact(plus(axis, 1, axis))).toArray(double[][]::new);
    DMatrixRMaj again = hessianAlong(longer);
    for (int k = 0; k < size; k++) {
      double error = Math.abs(rise(longer[k], new double[size]) / targetCurvature / 4 - 1);
      again.add(k, k, -4);
      error = Math.max(error, Differences.norm(CommonOps_DDRM.extractRow(again, k, null).data) / 4);
      // Between an inner loop's jumps, f can curve far more than it does over a standard error.
      double far = Math.max(1, Math.sqrt(scale / targetCurvature) / 4);
      double share =
          rise(plus(new double[size], far, axes[k]), new double[size])
              / far
              / far
              / targetCurvature;
      if (!(error <= ACCURACY) || share < 1 - 4 * ACCURACY) {
        throw new IllegalArgumentException(
            ("Two sizes of step give different Hessians at x, so there is no reliable covariance."
                    + " The objective may be too noisy (by about %.2g, as from an inner loop with a"
                    + " loose tolerance) or not smooth, its gradient may be wrong, or the data may"
                    + " not determine variable %d")
                .formatted(noise, weakest));
      }
    }
  }

  /** Scales an axis until its aᵀHa is near the target, and returns that product, or NaN. */
  private double stretch(double[] axis) {
    double curvature = findLength(axis);
    if (Math.abs(curvature) >= targetCurvature / 4) {
      return curvature;
    }
    if (leftDomain) {
      throw new IllegalArgumentException(
          "The objective is not finite beside x, so there is no covariance. It needs values on both"
              + " sides of x, which a minimum on the edge of the domain does not have");
    }
    return Double.NaN;
  }

  /** Scales an axis towards the target as far as f allows, and returns its aᵀHa, or NaN. */
  private double findLength(double[] axis) {
    double[] unit = axis.clone();
    double[] curvature = {Double.NaN};
    double range = 1 / Math.ulp(1.0) / Math.ulp(1.0);
    leftDomain = false;
    DifferenceStep.find(
        length -> {
          System.arraycopy(exact(plus(new double[size], length, unit)), 0, axis, 0, size);
          curvature[0] = difference(axis, new double[size]);
          leftDomain |= !Double.isFinite(curvature[0]);
          return Double.isFinite(curvature[0])
              ? Math.sqrt(targetCurvature / Math.abs(curvature[0]))
              : Double.NaN;
        },
        1,
        1 / range,
        range,
        Math.sqrt(2));
    return Double.isFinite(curvature[0]) ? curvature[0] : Double.NaN;
  }

  /** Rounds a step so that x takes it exactly. */
  private double[] exact(double[] step) {
    Arrays.setAll(
        step, j -> Math.copySign((Math.abs(x[j]) + Math.abs(step[j])) - Math.abs(x[j]), step[j]));
    return step;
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
    double rise = rise(axis, product);
    return hasGradient && Double.isFinite(rise) ? dot(product, axis) : rise;
  }

  /** Does the same, with aᵀHa from the values alone. */
  private double rise(double[] axis, double[] product) {
    double[] ahead = new double[size];
    double[] behind = new double[size];
    double rise = problem.evaluate(plus(x, 1, axis), ahead) - value;
    rise += problem.evaluate(plus(x, -1, axis), behind) - value;
    Arrays.setAll(product, j -> (ahead[j] - behind[j]) / 2);
    return rise;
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
