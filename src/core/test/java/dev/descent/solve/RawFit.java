package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.SplittableRandom;
import java.util.function.DoubleUnaryOperator;

/**
 * A seeded linear, logistic or Poisson regression on raw columns: an intercept, and then columns
 * with scales from 1e-6 to 1e9, half of them with large offsets. Its reference is the same fit on
 * standardized columns.
 */
final class RawFit implements Objective {
  enum Family {
    LINEAR,
    LOGISTIC,
    POISSON
  }

  private final Family family;
  private final long seed;
  private final int size;
  private final double tolerance;
  private final DoubleUnaryOperator round;
  private final double[][] raw;
  private final double[][] standard;
  private final double[] mean;
  private final double[] scale;
  private final double[] response;
  private final double[] start;

  /** Draws a fit. In fp32, the data and every operation of the objective are rounded. */
  RawFit(long seed, int size, boolean fp32) {
    this(seed, size, fp32, fp32 ? 4 : 6);
  }

  /** Draws offsets of up to 10^digits standard deviations. */
  RawFit(long seed, int size, boolean fp32, double digits) {
    SplittableRandom random = new SplittableRandom(seed);
    this.seed = seed;
    this.size = size;
    tolerance = fp32 ? 1e-3 : 1e-7;
    family = Family.values()[(int) (seed % 3)];
    round = fp32 ? value -> (float) value : value -> value;
    int rows = 40 + 8 * size;
    raw = new double[rows][size];
    standard = new double[rows][size];
    response = new double[rows];
    scale = Mgh.series(size, j -> j == 0 ? 1 : Math.pow(10, random.nextDouble(-6, 9)));
    mean =
        Mgh.series(
            size,
            j ->
                j == 0 || random.nextBoolean()
                    ? 0
                    : scale[j] * Math.pow(10, random.nextDouble(digits)));
    double[] truth = Mgh.series(size, _ -> random.nextGaussian() / Math.sqrt(size));
    double responseScale = Math.pow(10, random.nextDouble(-3, 6));
    for (int i = 0; i < rows; i++) {
      double shared = random.nextGaussian();
      for (int j = 0; j < size; j++) {
        double z = j == 0 ? 1 : 0.9 * random.nextGaussian() + 0.4 * shared;
        raw[i][j] = round.applyAsDouble(mean[j] + scale[j] * z);
        standard[i][j] = (raw[i][j] - mean[j]) / scale[j];
      }
      response[i] = round.applyAsDouble(draw(dot(standard[i], truth), responseScale, random));
    }
    // A third of the fits start at zero, a third far from the minimum, and a third near it.
    double distance = (family == Family.LINEAR ? 1e3 * responseScale : 10) / Math.sqrt(size);
    start =
        switch ((int) (seed / 3 % 3)) {
          case 0 -> new double[size];
          case 1 -> toRaw(Mgh.series(size, _ -> distance * random.nextGaussian()));
          default ->
              toRaw(
                  Mgh.series(size, j -> truth[j] * (family == Family.LINEAR ? responseScale : 1)));
        };
  }

  double[] start() {
    return start.clone();
  }

  /** Returns each column's standard deviation. */
  double[] scale() {
    return scale.clone();
  }

  /** Returns the same objective on standardized columns, in float64. */
  Objective standardized() {
    return (x, gradient) -> loss(standard, x, gradient, value -> value);
  }

  double minimum() {
    return Solver.newton((x, matrix) -> hessian(standard, x, matrix))
        .minimize(standardized(), new double[size])
        .value();
  }

  /** Returns whether a run has converged, and fails if it has at a point that is no minimum. */
  boolean isSolved(Outcome outcome, double[] x) {
    return isSolved(outcome, exactValue(x), minimum());
  }

  boolean isSolved(Outcome outcome, double value, double minimum) {
    // A Poisson loss without its constant may be near zero by chance.
    double size = Math.max(Math.abs(minimum), family == Family.POISSON ? response.length : 0);
    if (outcome.converged()) {
      assertThat(value).as("%s: %s", this, outcome).isLessThan(minimum + tolerance * size);
    }
    return outcome.converged();
  }

  /** Returns the value at raw coefficients, free of the raw objective's rounding. */
  double exactValue(double[] x) {
    double[] coefficients = Mgh.series(size, j -> j == 0 ? x[0] + dot(mean, x) : x[j] * scale[j]);
    return standardized().evaluate(coefficients, new double[size]);
  }

  @Override
  public double evaluate(double[] x, double[] gradient) {
    return loss(raw, x, gradient, round);
  }

  void hessian(double[] x, double[] rowMajor) {
    hessian(raw, x, rowMajor);
  }

  @Override
  public String toString() {
    return "%s fit %d with n = %d".formatted(family, seed, size);
  }

  private double[] toRaw(double[] coefficients) {
    double[] x = Mgh.series(size, j -> coefficients[j] / scale[j]);
    x[0] -= dot(mean, x);
    return x;
  }

  private double draw(double z, double responseScale, SplittableRandom random) {
    return switch (family) {
      case LINEAR -> responseScale * (z + random.nextGaussian());
      case LOGISTIC -> random.nextDouble() < mean(z) ? 1 : 0;
      case POISSON -> Math.floor(mean(z) * 4 * random.nextExponential());
    };
  }

  private double mean(double z) {
    return switch (family) {
      case LINEAR -> z;
      case LOGISTIC -> 1 / (1 + Math.exp(-z));
      case POISSON -> Math.exp(z);
    };
  }

  private double loss(double[][] rows, double[] x, double[] gradient, DoubleUnaryOperator round) {
    double sum = 0;
    for (int i = 0; i < rows.length; i++) {
      double z = 0;
      for (int j = 0; j < size; j++) {
        z = round.applyAsDouble(z + rows[i][j] * x[j]);
      }
      double y = response[i];
      double term =
          switch (family) {
            case LINEAR -> (z - y) * (z - y) / 2;
            case LOGISTIC -> Math.max(z, 0) + Math.log1p(Math.exp(-Math.abs(z))) - y * z;
            case POISSON -> Math.exp(z) - y * z;
          };
      sum = round.applyAsDouble(sum + term);
      double error = round.applyAsDouble(mean(z) - y);
      for (int j = 0; j < size; j++) {
        gradient[j] = round.applyAsDouble(gradient[j] + error * rows[i][j]);
      }
    }
    return sum;
  }

  private void hessian(double[][] rows, double[] x, double[] rowMajor) {
    for (double[] row : rows) {
      double mu = mean(dot(row, x));
      double weight = family == Family.LINEAR ? 1 : family == Family.POISSON ? mu : mu * (1 - mu);
      for (int j = 0; j < size; j++) {
        for (int k = 0; k <= j; k++) {
          rowMajor[j * size + k] += weight * row[j] * row[k];
        }
      }
    }
  }

  private static double dot(double[] u, double[] v) {
    double sum = 0;
    for (int i = 0; i < u.length; i++) {
      sum += u[i] * v[i];
    }
    return sum;
  }
}
