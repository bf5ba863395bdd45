package dev.descent.internal.solve;

import dev.descent.solve.Outcome;
import dev.descent.solve.Status;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Nonlinear least squares by Levenberg-Marquardt, in the trust-region form of Moré (1978). Each
 * variable is measured by the largest norm that its column of the Jacobian has had, so the path
 * depends on no variable's units.
 */
public final class LevenbergMarquardt {
  private static final double EPSILON = Math.ulp(1.0);

  /** The share of the sum of squares that a Gauss-Newton step may still gain at the end. */
  private static final double TOLERANCE = 1e-14;

  /** The same where no step gains anything, as with residuals that were worked out in fp32. */
  private static final double STALL_TOLERANCE = 1e-6;

  /** From this share on, the run is near its end, and needs central differences. */
  private static final double NEAR = 1e-9;

  /** A column that one step shrinks to this share of its norm has all but vanished. */
  private static final double COLLAPSE = 1e-6;

  /**
   * After this many steps onto a plateau have been undone, the plateau is taken to be where the
   * minimum lies.
   */
  private static final int MAX_PLATEAUS = 10;

  /** A correction that is longer than this share of its step is not of second order. */
  private static final double MAX_CORRECTION = 0.5;

  /** A step is taken if it gains this share of what the linear model predicts. */
  private static final double SUFFICIENT = 1e-4;

  private final ResidualProblem problem;
  private final EvaluationCounter counter;
  private final int maxIterations;
  private final @Nullable Observer<double[]> observer;
  private final ScaledJacobian jacobian;
  private final double[] scales;
  private final double[] largestNorms;
  private final double[] step;
  private final double[] corrected;
  private final double[] correctedResiduals;
  private double[] x;
  private double[] residuals;
  private double[] trial;
  private double[] trialResiduals;
  private double value;
  private double gradientNorm = Double.NaN;
  private double radius;
  private double valueAtRestart = Double.POSITIVE_INFINITY;
  private int iterations;
  private int plateaus;

  /** Whether the Jacobian is the user's, or from central differences and not forward ones. */
  private boolean precise;

  public LevenbergMarquardt(
      ResidualProblem problem,
      double[] start,
      int maxIterations,
      EvaluationCounter counter,
      @Nullable Observer<double[]> observer) {
    this.problem = problem;
    this.counter = counter;
    this.maxIterations = maxIterations;
    this.observer = observer;
    jacobian = new ScaledJacobian(problem.count(), start.length);
    scales = new double[start.length];
    largestNorms = new double[start.length];
    step = new double[start.length];
    corrected = new double[start.length];
    correctedResiduals = new double[problem.count()];
    x = start.clone();
    trial = new double[start.length];
    residuals = new double[problem.count()];
    trialResiduals = new double[problem.count()];
  }

  /** Returns the lowest point so far. */
  public double[] x() {
    return x;
  }

  public Outcome run() {
    return outcome(minimize());
  }

  private Outcome outcome(Status status) {
    return new Outcome(status, value, gradientNorm, iterations, counter.count());
  }

  private Status minimize() {
    value = problem.evaluate(x, residuals);
    try {
      Status end = Double.isFinite(value) ? iterate() : Status.NOT_FINITE;
      return end.converged() && isColumnLeftAtZero() ? Status.ZERO_GRADIENT : end;
    } catch (EvaluationCounter.Exhausted e) {
      return Status.EVALUATION_LIMIT;
    }
  }

  private Status iterate() {
    precise = problem.hasJacobian();
    if (!linearize()) {
      return Status.NOT_FINITE;
    }

    radius = Math.max(scaledNorm(x), Math.sqrt(value) * 0.1);
    while (true) {
      double decrease = jacobian.gaussNewtonDecrease();
      boolean arrived = decrease <= Math.max(TOLERANCE * value, roundingOfX());
      if (arrived && precise) {
        return Status.STATIONARY;
      }
      if (iterations == maxIterations) {
        return Status.ITERATION_LIMIT;
      }
      if (!arrived && advance()) {
        iterations++;
        if (observer != null && !observer.proceed(outcome(Status.STOPPED), x)) {
          return Status.STOPPED;
        }
      } else if (!precise) {
        precise = true;
        radius = Math.max(radius, Math.sqrt(value));
        if (!linearize()) {
          return Status.NOT_FINITE;
        }
      } else if (decrease <= Math.max(STALL_TOLERANCE * value, 64 * noise())) {
        return Status.PRECISION_LIMIT;
      } else if (!(value < valueAtRestart)) {
        return isStationaryAtRankLoss() ? Status.PRECISION_LIMIT : Status.LINE_SEARCH_FAILED;
      } else {
        // The scales may date from far away, and the radius from some bad steps.
        valueAtRestart = value * (1 - STALL_TOLERANCE);
        Arrays.setAll(scales, jacobian::columnNorm);
        radius = Math.sqrt(value);
      }
    }
  }

  /** Factors the Jacobian at x, and returns false if it is not finite. */
  private boolean linearize() {
    gradientNorm = Double.NaN;
    if (!problem.linearize(x, residuals, jacobian, precise)) {
      return false;
    }
    gradientNorm = jacobian.gradientNorm();
    Arrays.setAll(scales, j -> Math.max(scales[j], jacobian.columnNorm(j)));
    Arrays.setAll(largestNorms, j -> Math.max(largestNorms[j], scales[j]));
    return true;
  }

  /** Moves to a lower point and factors the Jacobian there, or returns false if there is none. */
  private boolean advance() {
    jacobian.prepareSteps(scales);
    double noise = noise();
    while (true) {
      double predicted = jacobian.step(radius, step);
      double length = scaledNorm(step);
      double trialValue = tryStep(length, predicted);
      double ratio = (value - trialValue) / predicted;
      if (!(ratio >= 0.25)) {
        radius = length * (ratio > 0 ? 0.5 : 0.3);
      } else if (ratio > 0.75) {
        radius = Math.max(radius, 2 * length);
      }
      if (ratio > SUFFICIENT) {
        precise |= jacobian.gaussNewtonDecrease() <= NEAR * value;
        if (moveToTrial(trialValue)) {
          return true;
        }
        jacobian.prepareSteps(scales);
        radius = length / 4;
      }
      if (!(predicted > noise)) {
        return false;
      }
    }
  }

  /**
   * Evaluates the step, and returns the value there. In a curved valley a straight step climbs the
   * wall. The residuals at its end show by how much, so a second evaluation can correct it, much as
   * geodesic acceleration does (Transtrum and Sethna, 2012).
   */
  private double tryStep(double length, double predicted) {
    Arrays.setAll(trial, j -> x[j] + step[j]);
    double straight = problem.evaluate(trial, trialResiduals);
    if (!Double.isFinite(straight) || value - straight > 0.75 * predicted) {
      return straight;
    }
    jacobian.correction(step, residuals, trialResiduals, corrected);
    double share = scaledNorm(corrected) / length;
    if (!(share <= MAX_CORRECTION) || predicted < NEAR * value) {
      return straight;
    }
    Arrays.setAll(corrected, j -> trial[j] + corrected[j]);
    double correctedValue = problem.evaluate(corrected, correctedResiduals);
    if (!(correctedValue < straight)) {
      return straight;
    }
    System.arraycopy(corrected, 0, trial, 0, trial.length);
    System.arraycopy(correctedResiduals, 0, trialResiduals, 0, trialResiduals.length);
    return correctedValue;
  }

  /**
   * Moves, unless the Jacobian is not finite there or has all but lost a column. That is a plateau,
   * such as a rate so large that its term has vanished, and no later step could leave it.
   */
  private boolean moveToTrial(double trialValue) {
    double[] norms = IntStream.range(0, x.length).mapToDouble(jacobian::columnNorm).toArray();
    double before = value;
    swapWithTrial(trialValue);
    boolean finite = linearize();
    boolean plateau =
        plateaus < MAX_PLATEAUS
            && IntStream.range(0, x.length)
                .anyMatch(j -> jacobian.columnNorm(j) < COLLAPSE * norms[j]);
    if (finite && !plateau) {
      return true;
    }
    plateaus++;
    swapWithTrial(before);
    linearize();
    return false;
  }

  /** Returns by how much rounding alone may change the value. */
  private double noise() {
    return Math.max(EPSILON * value, Math.sqrt(value * roundingOfX()) / 16);
  }

  /**
   * At a minimum where the Jacobian loses rank and residuals remain, the linear model promises a
   * decrease that second derivatives cancel. Only the gradient shows such a minimum.
   */
  private boolean isStationaryAtRankLoss() {
    for (int j = 0; j < x.length; j++) {
      double typical = Math.max(Math.abs(x[j]), Math.sqrt(value) / largestNorms[j]);
      if (Math.abs(jacobian.gradient(j)) * typical > STALL_TOLERANCE * value) {
        return false;
      }
    }
    return true;
  }

  /** Returns the sum of squares that a few roundings of each variable would add. */
  private double roundingOfX() {
    double sum = 0;
    for (int j = 0; j < x.length; j++) {
      double effect = 4 * EPSILON * x[j] * jacobian.columnNorm(j);
      sum += effect * effect;
    }
    return sum;
  }

  /** Returns whether a column is zero here and nearby, although such variables change the value. */
  private boolean isColumnLeftAtZero() {
    int n = x.length;
    int[] zero = IntStream.range(0, n).filter(j -> largestNorms[j] == 0).toArray();
    if (zero.length == 0 || value == 0) {
      return false;
    }
    System.arraycopy(x, 0, trial, 0, n);
    for (int j : zero) {
      trial[j] += 1e-3 * (x[j] == 0 ? 1 : x[j]) / (j + 1);
    }
    double nearby = problem.evaluate(trial, trialResiduals);
    if (nearby == value || !Double.isFinite(nearby)) {
      return false;
    }
    double[] elements = jacobian.elements();
    problem.jacobian(trial, trialResiduals, elements, true);
    return Arrays.stream(zero)
        .allMatch(j -> IntStream.range(0, problem.count()).allMatch(i -> elements[i * n + j] == 0));
  }

  private void swapWithTrial(double trialValue) {
    double[] old = x;
    x = trial;
    trial = old;
    old = residuals;
    residuals = trialResiduals;
    trialResiduals = old;
    value = trialValue;
  }

  private double scaledNorm(double[] vector) {
    double norm = 0;
    for (int j = 0; j < vector.length; j++) {
      norm = Math.hypot(norm, scales[j] * vector[j]);
    }
    return norm;
  }
}
