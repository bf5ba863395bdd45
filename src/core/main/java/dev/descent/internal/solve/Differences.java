package dev.descent.internal.solve;

import java.util.Arrays;

/**
 * First derivatives of a function of arrays, from three points along each variable.
 *
 * <p>A step in proportion to x fails where x is 0 or has a large offset. So each variable's step is
 * sized by its effect on the function, and remembered for the next call. Beside a bound, or the
 * edge of the function's domain, all three points lie on one side.
 */
public final class Differences {
  /** A function of an array, with one or more results. */
  @FunctionalInterface
  public interface Function {
    void evaluate(double[] x, double[] out);
  }

  private static final double EPSILON = Math.ulp(1.0);

  /** A step is kept while it is within this factor of the best one. */
  private static final double WINDOW = 30;

  /** How many times longer one try may be than the one before. */
  private static final double MAX_FACTOR = 1e4;

  private static final int MAX_TRIES = 8;

  private final Function function;
  private final Constraints bounds;
  private final EvaluationCounter counter;
  private final double[] steps;
  private final double[] point;
  private final double[] first;
  private final double[] second;

  /** The relative rounding error of the results: fp32's until one shows more digits. */
  private double precision = Math.ulp(1f);

  private boolean started;

  public Differences(
      Function function, int size, int results, Constraints bounds, EvaluationCounter counter) {
    this.function = function;
    this.bounds = bounds;
    this.counter = counter;
    steps = new double[size];
    point = new double[size];
    first = new double[results];
    second = new double[results];
  }

  /** Fills the gradient of a function that has one result. */
  public void gradient(double[] x, double value, double[] gradient) {
    try {
      if (Double.isFinite(value)) {
        jacobian(x, new double[] {value}, gradient, true);
      }
    } catch (EvaluationCounter.Exhausted e) {
      if (started) {
        throw e;
      }
      Arrays.fill(gradient, Double.NaN); // So that the run can still report its start's value.
    }
    started = true;
  }

  /**
   * Fills the derivatives of result i by variable j at {@code i * n + j}.
   *
   * @param precise false to make do with two points, and half the digits, where that works
   */
  void jacobian(double[] x, double[] values, double[] rowMajor, boolean precise) {
    System.arraycopy(x, 0, point, 0, x.length);
    for (int j = 0; j < x.length; j++) {
      if (precise || !forwardColumn(j, values, rowMajor)) {
        column(j, values, rowMajor);
      }
    }
  }

  /** Returns false if the step's effect shows that it was much too long or too short. */
  private boolean forwardColumn(int j, double[] values, double[] rowMajor) {
    double share = Math.sqrt(precision);
    double step = sample(j, point[j] + firstStep(j) * share / Math.cbrt(precision), first);
    double size = 0;
    double effect = 0;
    for (int i = 0; i < values.length; i++) {
      double slope = (first[i] - values[i]) / step;
      rowMajor[i * point.length + j] = slope;
      size = Math.max(size, Math.abs(values[i]) + Math.abs(slope * point[j]));
      effect = Math.max(effect, Math.abs(slope * step));
    }
    return effect > share * size / (WINDOW * WINDOW) && effect < share * size * WINDOW;
  }

  private double firstStep(int j) {
    return steps[j] > 0 ? steps[j] : 1e-5 * (point[j] == 0 ? 1 : Math.abs(point[j]));
  }

  private void column(int j, double[] values, double[] rowMajor) {
    double center = point[j];
    double lower = bounds.lower(j);
    double upper = bounds.upper(j);
    double step = firstStep(j);
    double tooShort = 0;
    double tooLong = Double.POSITIVE_INFINITY;
    for (int i = 0; i < values.length; i++) {
      rowMajor[i * point.length + j] = lower == upper ? 0 : Double.NaN;
    }
    for (int tries = 0; tries < MAX_TRIES && lower < upper; tries++) {
      double least = 1e3 * EPSILON * Math.abs(center);
      double most = Math.max(upper - center, center - lower) / 2;
      step = Math.min(Math.max(step, least), most);
      double side = center + 2 * step <= upper ? step : -step;
      boolean central = center - step >= lower && center + step <= upper;
      double a = sample(j, center + side, first);
      double b = sample(j, central ? center - side : center + 2 * side, second);
      if (central && isFinite(first) != isFinite(second) && tries > 1) {
        // The edge of the domain is very near, so both points go to the side that has values.
        if (isFinite(first)) {
          b = sample(j, center + 2 * a, second);
        } else {
          a = sample(j, center + 2 * b, first);
        }
      }
      double factor = 1 / MAX_FACTOR;
      if (isFinite(first) && isFinite(second) && a != 0 && b != 0 && a != b) {
        factor = differentiate(j, a, b, values, rowMajor);
        steps[j] = step;
        if (factor < 1 ? factor * WINDOW > 1 || step == least : factor < WINDOW || step == most) {
          steps[j] = factor < 1 / 3.0 || factor > 3 ? step * factor : step;
          return;
        }
      }
      tooShort = factor > 1 ? step : tooShort;
      tooLong = factor < 1 ? step : tooLong;
      step *= factor;
      if (step <= tooShort || step >= tooLong) {
        step = Math.sqrt(tooShort) * Math.sqrt(tooLong);
      }
      if (tooLong < WINDOW * tooShort || (tooLong == Double.POSITIVE_INFINITY && tries == 3)) {
        steps[j] = tooLong == Double.POSITIVE_INFINITY ? 0 : steps[j];
        return; // A kink, or a variable that the function ignores here.
      }
    }
  }

  /**
   * Fills one column from the parabola through the offsets 0, a and b. Returns by what factor the
   * step should change to balance the errors of rounding and of truncation.
   */
  private double differentiate(int j, double a, double b, double[] values, double[] rowMajor) {
    double size = 0;
    double slope = 0;
    double curvature = 0;
    for (int i = 0; i < values.length; i++) {
      double slopeA = (first[i] - values[i]) / a;
      double slopeB = (second[i] - values[i]) / b;
      double ownCurvature = (slopeA - slopeB) / (a - b);
      rowMajor[i * point.length + j] = slopeA - ownCurvature * a;
      size = Math.max(size, Math.abs(values[i]));
      slope = Math.max(slope, Math.abs(slopeA - ownCurvature * a));
      curvature = Math.max(curvature, Math.abs(ownCurvature));
    }
    // The results are rounded, and so is the variable's own share in them.
    double position = Math.abs(point[j]);
    double rounded = size + (slope + Math.sqrt(size * curvature)) * position;
    // The distance over which the function changes by its own size, or its slope does.
    double distance = Math.min(rounded / slope, Math.sqrt(size / curvature) + slope / curvature);
    double change = Math.max(slope * distance, curvature * distance * distance);
    double best = distance * Math.cbrt(precision * Math.max(1, rounded / change));
    double factor =
        Double.isNaN(best) || best == 0
            ? slope + curvature == 0 ? MAX_FACTOR : 1
            : best / Math.abs(a);
    return Math.clamp(factor, 1 / (MAX_FACTOR * MAX_FACTOR), MAX_FACTOR);
  }

  /** Evaluates the function with one variable moved, and returns by how much. */
  private double sample(int j, double position, double[] out) {
    double center = point[j];
    double moved = Math.clamp(position, bounds.lower(j), bounds.upper(j));
    counter.increment();
    point[j] = moved;
    Arrays.fill(out, 0);
    function.evaluate(point, out);
    point[j] = center;
    for (int i = 0; i < out.length && precision > EPSILON; i++) {
      precision =
          out[i] == (float) out[i] || Double.isNaN(out[i]) || Math.abs(out[i]) > Float.MAX_VALUE
              ? precision
              : EPSILON;
    }
    return moved - center;
  }

  static boolean isFinite(double[] values) {
    for (double value : values) {
      if (!Double.isFinite(value)) {
        return false;
      }
    }
    return true;
  }
}
