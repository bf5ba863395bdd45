package dev.descent.solve;

import static java.lang.StrictMath.exp;
import static java.lang.StrictMath.expm1;
import static java.lang.StrictMath.log;
import static java.lang.StrictMath.pow;

import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.function.DoubleUnaryOperator;
import java.util.function.Function;
import org.ejml.data.DMatrixRMaj;
import org.ejml.dense.row.CommonOps_DDRM;

/** Kinds of curve fit, each of which makes a problem from a seed. */
enum CurveFamily {
  /** The intercept is 0 but for rounding. */
  CENTRED_LINE(
      random -> {
        Fit fit = new Fit(random, CurveFamily::line, -1, 1, 1e-4, 0, scale(random, -2, 2));
        double mean = Arrays.stream(fit.y).average().orElseThrow();
        Arrays.setAll(fit.y, i -> fit.y[i] - mean);
        return fit.from(1, 1);
      }),
  TINY_START(
      random ->
          new Fit(random, CurveFamily::line, 0, 3, 0.1, scale(random, -1, 3), scale(random, -1, 3))
              .from(scale(random, -300, -10), -scale(random, -40, -10))),
  DECAY_FROM_ONES(
      random -> {
        double a = scale(random, 0, 3);
        double[] truth = {a, random.nextDouble(0.3, 3), a * random.nextDouble(-0.5, 0.5)};
        return new Fit(random, CurveFamily::decay, 0, 4, a / 200, truth).from(1, 1, 1);
      }),
  /** The start is a saddle, at which the Jacobian is zero. */
  SATURATION_FROM_ZEROS(random -> saturation(random).from(0, 0)),
  SATURATION_FROM_ONES(random -> saturation(random).from(1, 1)),
  /** The start is on a plateau: the rate has no effect there. */
  SATURATION_FROM_FAR(random -> saturation(random).from(1, scale(random, 2, 4))),
  /** The two terms start out the same. */
  TWO_DECAYS(
      random -> {
        double a = scale(random, 0, 2);
        double[] truth = {a, random.nextDouble(0.3, 1), 2 * a, random.nextDouble(3, 8)};
        return new Fit(random, CurveFamily::twoDecays, 0, 4, a / 500, truth).from(1, 1, 1, 1);
      }),
  POWER_LAW(
      random -> {
        double a = scale(random, -3, 3);
        return new Fit(random, CurveFamily::power, 1, 20, a / 20, a, random.nextDouble(0.5, 3))
            .from(1, 1);
      }),
  /** A narrow peak far from 0, such as a spectral line. */
  OFFSET_PEAK(
      random -> {
        double width = scale(random, -3, 6);
        double centre = width * scale(random, 0, 10);
        double[] truth = {5, centre, width};
        return new Fit(
                random, CurveFamily::peak, centre - 5 * width, centre + 5 * width, .05, truth)
            .from(3, centre + width * random.nextDouble(-1, 1), width * random.nextDouble(0.6, 2));
      }),
  /** The model returns {@code float}, which a weight then hides. */
  WEIGHTED_FLOAT(
      random -> {
        Fit fit = nearDecay(random);
        fit.rounding = value -> (float) value;
        fit.noise = 1e-7;
        fit.weight = 1 / 0.3;
        return fit;
      }),
  /** The model has noise of its own, as from an inner solver with a loose tolerance. */
  NOISY_MODEL(
      random -> {
        Fit fit = nearDecay(random);
        double level = scale(random, -12, -6);
        fit.noise = level;
        fit.rounding =
            value ->
                value
                    * (1 + level * new SplittableRandom(Double.hashCode(value)).nextDouble(-1, 1));
        return fit;
      });

  /** A curve, which also fills its derivatives by the variables. */
  interface Curve {
    double at(double[] b, double t, double[] derivatives);
  }

  /** Noisy samples of a curve. */
  static final class Fit {
    final Curve curve;
    final double[] truth;
    final double[] t;
    final double[] y;
    double[] start;
    DoubleUnaryOperator rounding = value -> value;
    double weight = 1;

    /** The relative error of the model's values, if it is more than float64's. */
    double noise;

    Fit(SplittableRandom random, Curve curve, double from, double to, double sd, double... truth) {
      this.curve = curve;
      this.truth = truth;
      start = truth;
      int rows = random.nextInt(20, 60);
      t = Mgh.series(rows, i -> from + (to - from) * i / (rows - 1));
      y = Mgh.series(rows, i -> value(truth, i) + sd * random.nextGaussian());
    }

    Fit from(double... point) {
      start = point;
      return this;
    }

    /** Returns the problem as the user has it. */
    LeastSquares problem(boolean withJacobian) {
      LeastSquares problem =
          LeastSquares.of(
              t.length,
              (b, r) ->
                  Arrays.setAll(r, i -> weight * (rounding.applyAsDouble(value(b, i)) - y[i])));
      return withJacobian ? problem.withJacobian(this::jacobian) : problem;
    }

    /** Returns the sum of squares without the model's own noise. */
    double squares(double[] b) {
      return Arrays.stream(exactResiduals(b)).map(r -> r * r).sum();
    }

    /** Returns the minimum, by plain Gauss-Newton steps from the true values. */
    double[] minimum() {
      double[] b = truth.clone();
      for (int iteration = 0; iteration < 30; iteration++) {
        DMatrixRMaj step = new DMatrixRMaj(b.length, 1);
        CommonOps_DDRM.solve(matrix(b), new DMatrixRMaj(exactResiduals(b)), step);
        Arrays.setAll(b, j -> b[j] - step.get(j));
      }
      return b;
    }

    /** Returns the textbook's standard errors at a point. */
    double[] standardErrors(double[] b) {
      DMatrixRMaj gram = new DMatrixRMaj(b.length, b.length);
      CommonOps_DDRM.multTransA(matrix(b), matrix(b), gram);
      CommonOps_DDRM.invertSPD(gram, gram);
      return Mgh.series(
          b.length, j -> Math.sqrt(gram.get(j, j) * squares(b) / (t.length - b.length)));
    }

    private double value(double[] b, int i) {
      return curve.at(b, t[i], new double[b.length]);
    }

    private double[] exactResiduals(double[] b) {
      return Mgh.series(t.length, i -> weight * (value(b, i) - y[i]));
    }

    private DMatrixRMaj matrix(double[] b) {
      DMatrixRMaj matrix = new DMatrixRMaj(t.length, b.length);
      jacobian(b, matrix.data);
      return matrix;
    }

    private void jacobian(double[] b, double[] rowMajor) {
      double[] row = new double[b.length];
      for (int i = 0; i < t.length; i++) {
        curve.at(b, t[i], row);
        for (int j = 0; j < b.length; j++) {
          rowMajor[i * b.length + j] = weight * row[j];
        }
      }
    }
  }

  @SuppressWarnings("ImmutableEnumChecker") // The functions have no state.
  private final Function<SplittableRandom, Fit> generator;

  CurveFamily(Function<SplittableRandom, Fit> generator) {
    this.generator = generator;
  }

  Fit generate(long seed) {
    return generator.apply(new SplittableRandom(seed));
  }

  /** Returns a number between two powers of ten. */
  private static double scale(SplittableRandom random, double from, double to) {
    return pow(10, random.nextDouble(from, to));
  }

  private static Fit saturation(SplittableRandom random) {
    double a = scale(random, -1, 3);
    return new Fit(random, CurveFamily::rise, 1, 10, a / 100, a, random.nextDouble(0.1, 0.8));
  }

  private static Fit nearDecay(SplittableRandom random) {
    double a = scale(random, -2, 4);
    return new Fit(random, CurveFamily::decay, 0, 4, a / 100, a, random.nextDouble(0.5, 2), a / 3)
        .from(a / 2, 1, 0);
  }

  private static double line(double[] b, double t, double[] d) {
    d[0] = 1;
    d[1] = t;
    return b[0] + b[1] * t;
  }

  static double decay(double[] b, double t, double[] d) {
    d[0] = exp(-b[1] * t);
    d[1] = -b[0] * t * d[0];
    d[2] = 1;
    return b[0] * d[0] + b[2];
  }

  private static double rise(double[] b, double t, double[] d) {
    d[0] = -expm1(-b[1] * t);
    d[1] = b[0] * t * exp(-b[1] * t);
    return b[0] * d[0];
  }

  private static double twoDecays(double[] b, double t, double[] d) {
    for (int j = 0; j < 4; j += 2) {
      d[j] = exp(-b[j + 1] * t);
      d[j + 1] = -b[j] * t * d[j];
    }
    return b[0] * d[0] + b[2] * d[2];
  }

  private static double power(double[] b, double t, double[] d) {
    d[0] = pow(t, b[1]);
    d[1] = b[0] * d[0] * log(t);
    return b[0] * d[0];
  }

  private static double peak(double[] b, double t, double[] d) {
    double u = (t - b[1]) / b[2];
    d[0] = 1 / (1 + u * u);
    d[1] = 2 * b[0] * u * d[0] * d[0] / b[2];
    d[2] = d[1] * u;
    return b[0] * d[0];
  }
}
