package dev.descent.internal.solve;

import dev.descent.internal.cpu.matrix.RowUpdates;
import java.util.Arrays;

/**
 * First derivatives of a function of arrays, from three points along each variable.
 *
 * <p>Each variable's step balances the measured {@link Noise} against the curvature, and is
 * remembered for the next call. Beside a bound, or the edge of the function's domain, all three
 * points lie on one side.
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

  /** The noise is measured again once the terms of the results have changed by this factor. */
  private static final double DRIFT = WINDOW * WINDOW;

  private final Function function;
  private final Constraints bounds;
  private final EvaluationCounter counter;

  /** The central step of each variable, or 0 while it is unknown. */
  private final double[] steps;

  /** The length of each column of the last Jacobian, and the step that gave it. */
  private final double[] slopes;

  private final double[] usedSteps;
  private final double[] point;
  private final double[] first;
  private final double[] second;

  /** The length of the results at the point. */
  private double size;

  private double noise;

  /** What {@link #terms} returned when the noise was measured, or NaN if it must be again. */
  private double termsAtMeasurement = Double.NaN;

  private double sizeAtMeasurement;

  /** The change of the results that counts as large. */
  private double scale;

  private boolean started;

  public Differences(
      Function function, int size, int results, Constraints bounds, EvaluationCounter counter) {
    this.function = function;
    this.bounds = bounds;
    this.counter = counter;
    steps = new double[size];
    slopes = new double[size];
    usedSteps = new double[size];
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
   * Fills the derivatives of result i by variable j at {@code i * n + j}. It measures the noise
   * again if the terms of the results have changed in size.
   *
   * @param precise false to make do with two points, and half the digits, where that works
   */
  void jacobian(double[] x, double[] values, double[] rowMajor, boolean precise) {
    System.arraycopy(x, 0, point, 0, x.length);
    size = norm(values);
    if (noise > Probe.MOST_ROUNDING * size && sizeAtMeasurement > DRIFT * size) {
      // It may date from a far higher point, and would then give steps that confirm it.
      noise = 0;
      termsAtMeasurement = Double.NaN;
    }
    fill(values, rowMajor, precise);
    if (!(terms() <= DRIFT * termsAtMeasurement && termsAtMeasurement <= DRIFT * terms())) {
      double assumed = noise();
      double change = measureNoise(x, values) / assumed;
      if (change > WINDOW || change * DRIFT < 1) {
        // A slope whose step had no effect above the noise would inflate the terms.
        Arrays.setAll(
            slopes, j -> error(j) * Noise.MARGIN * Noise.MARGIN < slopes[j] ? slopes[j] : 0);
        fill(values, rowMajor, precise);
        termsAtMeasurement = terms();
      }
    }
  }

  /** Returns the length of the noise in the results, as last measured, and at least a rounding. */
  double noise() {
    return Math.max(noise, EPSILON * size);
  }

  /** Returns about the length of the error in column j of the last Jacobian. */
  double error(int j) {
    return usedSteps[j] == 0 ? 0 : noise() / usedSteps[j];
  }

  /**
   * Returns that error as a share of the column's length. That is 1 for a column of zeros, and
   * where the bounds are too close for the variable's own noise to be measured.
   */
  double relativeError(int j) {
    boolean cramped = bounds.upper(j) - bounds.lower(j) < 2 * Noise.SPAN * Math.ulp(point[j]);
    return slopes[j] == 0 || cramped ? 1 : error(j) / slopes[j];
  }

  /** Measures the {@link #noise} at x, along the steps of the last Jacobian. */
  double measureNoise(double[] x, double[] values) {
    System.arraycopy(x, 0, point, 0, x.length);
    size = norm(values);
    double[] direction = new double[x.length];
    for (int j = 0; j < x.length; j++) {
      double above = bounds.upper(j) - x[j];
      double below = x[j] - bounds.lower(j);
      double step = Math.max(steps[j] / Math.sqrt(Noise.SPAN), Noise.SPAN * Math.ulp(x[j]));
      step = Math.min(step, Math.max(above, below) / Noise.SPAN);
      // A step that x takes exactly adds no noise of its own.
      direction[j] = (x[j] + (above >= below ? step : -step)) - x[j];
    }
    double[] moved = new double[x.length];
    Noise.Line line =
        (position, out) -> {
          Arrays.setAll(moved, j -> clamp(j, x[j] + position * direction[j]));
          evaluate(moved, out);
        };
    noise = norm(direction) == 0 ? 0 : Noise.along(line, values);
    termsAtMeasurement = terms();
    sizeAtMeasurement = size;
    return noise();
  }

  /** Returns about the size of the terms that make up the results. Rounding grows with it. */
  private double terms() {
    double sum = size;
    for (int j = 0; j < point.length; j++) {
      sum += slopes[j] * Math.abs(point[j]);
    }
    return sum;
  }

  private void fill(double[] values, double[] rowMajor, boolean precise) {
    // Results that are nearly 0 say nothing of their scale, but their terms and their noise do.
    double cancelled = Math.max(Math.min(terms(), noise / EPSILON), noise / Math.cbrt(EPSILON));
    scale = Math.max(Math.max(size, cancelled), Double.MIN_NORMAL);
    for (int j = 0; j < point.length; j++) {
      if (precise || !forwardColumn(j, values, rowMajor)) {
        column(j, values, rowMajor);
      }
    }
  }

  /** Returns false if the step's effect shows that it was much too long or too short. */
  private boolean forwardColumn(int j, double[] values, double[] rowMajor) {
    double precision = Math.max(noise() / scale, EPSILON);
    double central = firstTry(j);
    double length = central * Math.sqrt(precision) / Math.cbrt(precision);
    double step = sample(j, point[j] + length <= bounds.upper(j) ? length : -length, first);
    for (int i = 0; i < values.length; i++) {
      first[i] = (first[i] - values[i]) / step;
      rowMajor[i * point.length + j] = first[i];
    }
    double slope = norm(first);
    double effect = slope * Math.abs(step);
    double best = Math.sqrt(precision) * scale;
    double least = Math.max(best / (WINDOW * WINDOW), WINDOW * WINDOW * noise());
    if (!(effect > least && effect < WINDOW * best)) {
      return false;
    }
    steps[j] = central;
    slopes[j] = slope;
    usedSteps[j] = Math.abs(step);
    return true;
  }

  /** Returns where the search for a step begins. A poor guess only costs evaluations. */
  private double firstTry(int j) {
    return steps[j] > 0 ? steps[j] : Math.cbrt(EPSILON) * (point[j] == 0 ? 1 : Math.abs(point[j]));
  }

  private void column(int j, double[] values, double[] rowMajor) {
    double center = point[j];
    double room = Math.max(bounds.upper(j) - center, center - bounds.lower(j)) / 2;
    double guess = firstTry(j);
    double shortest = Math.max(4 * Math.ulp(center), guess * EPSILON * EPSILON);
    double longest = Math.min(room, Math.max(1, Math.abs(center)) / Math.sqrt(EPSILON));
    double[] factor = {1};
    double step =
        DifferenceStep.find(
            h -> factor[0] = tryStep(j, h, h < guess / WINDOW, values, rowMajor),
            guess,
            Math.min(shortest, longest),
            Math.max(longest, Math.min(room, guess)),
            // The fewer digits there are, the fewer may be lost to a poor step.
            Math.clamp(Math.pow(scale / noise(), 0.1), 2, WINDOW));
    if (Double.isNaN(step)) {
      for (int i = 0; i < values.length; i++) {
        rowMajor[i * point.length + j] = room == 0 ? 0 : Double.NaN;
      }
      slopes[j] = 0;
    }
    usedSteps[j] = Double.isNaN(step) ? 0 : step;
    // A variable that has no effect here may have one at the next point.
    steps[j] = slopes[j] == 0 && factor[0] > WINDOW ? 0 : usedSteps[j];
    steps[j] *= factor[0] <= WINDOW && factor[0] * WINDOW >= 1 ? factor[0] : 1;
  }

  /**
   * Fills one column, and returns the best step as a multiple of this one.
   *
   * @param nearEdge whether a side without values is left out, rather than the step shortened
   */
  private double tryStep(int j, double step, boolean nearEdge, double[] values, double[] rowMajor) {
    double center = point[j];
    double side = center + 2 * step <= bounds.upper(j) ? step : -step;
    boolean central = center - step >= bounds.lower(j) && center + step <= bounds.upper(j);
    double a = sample(j, side, first);
    double b = sample(j, central ? -side : 2 * side, second);
    if (central && nearEdge && isFinite(first) != isFinite(second)) {
      if (isFinite(first)) {
        b = sample(j, 2 * a, second);
      } else {
        a = sample(j, 2 * b, first);
      }
    }
    // The parabola through the offsets 0, a and b.
    for (int i = 0; i < values.length; i++) {
      double slopeA = (first[i] - values[i]) / a;
      second[i] = (slopeA - (second[i] - values[i]) / b) / (a - b);
      first[i] = slopeA - second[i] * a;
      rowMajor[i * point.length + j] = first[i];
    }
    slopes[j] = norm(first);
    double curvature = norm(second);
    if (!Double.isFinite(slopes[j] + curvature)) {
      return Double.NaN;
    }
    curvature = Math.max(0, curvature - Noise.MARGIN * noise() / step / step);
    if (slopes[j] + curvature == 0) {
      return Double.POSITIVE_INFINITY;
    }
    // Results of exactly 0 have no known noise yet, so any step that has an effect will do.
    return noise() == 0 ? 1 : bestStep(slopes[j], curvature) / step;
  }

  /** Returns the central step at which the errors from noise and from truncation are equal. */
  private double bestStep(double slope, double curvature) {
    // The distance over which the function changes by its scale, or its slope by its own size.
    double distance =
        curvature == 0
            ? scale / slope
            : Math.min(scale / slope, Math.sqrt(scale / curvature) + slope / curvature);
    double change = Math.max(slope * distance, curvature * distance * distance);
    return distance * Math.cbrt(noise() / change);
  }

  /** Evaluates the function with one variable moved, and returns by how much it did move. */
  private double sample(int j, double step, double[] out) {
    double center = point[j];
    double moved = clamp(j, center + step);
    point[j] = moved;
    evaluate(point, out);
    point[j] = center;
    return moved - center;
  }

  private double clamp(int j, double position) {
    return Math.max(bounds.lower(j), Math.min(position, bounds.upper(j)));
  }

  private void evaluate(double[] x, double[] out) {
    counter.increment();
    Arrays.fill(out, 0);
    function.evaluate(x, out);
  }

  static boolean isFinite(double[] values) {
    for (double value : values) {
      if (!Double.isFinite(value)) {
        return false;
      }
    }
    return true;
  }

  /** Returns the Euclidean length, even where its square is out of range. */
  static double norm(double[] values) {
    return RowUpdates.norm(values, 0, values.length);
  }
}
