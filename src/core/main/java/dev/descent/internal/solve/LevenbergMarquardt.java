package dev.descent.internal.solve;

import dev.descent.solve.Outcome;
import dev.descent.solve.Status;
import java.util.Arrays;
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

  /** Half of the digits: what forward differences resolve, and what may be left after a stall. */
  private static final double COARSE = Math.sqrt(EPSILON);

  /** A correction that is longer than this share of its step is not of second order. */
  private static final double MAX_CORRECTION = 0.5;

  /** A step is taken if it gains this share of what the linear model predicts. */
  private static final double SUFFICIENT = 1e-4;

  /** So many descents in a row may fail to take a step before the Jacobian counts as wrong. */
  private static final int MAX_STALLS = 2;

  private final ResidualProblem problem;
  private final int size;
  private final int maxIterations;
  private final @Nullable Observer<double[]> observer;
  private final LinearModel model;
  private final PivotedQr qr;
  private final DampedStep steps;
  private final double[] scales;
  private final double[] step;
  private final double[] work;

  /** The variables that a bound keeps from moving. */
  private final boolean[] held;

  private ResidualPoint point;
  private ResidualPoint trial;

  /** Where the last descent ended. It is the result unless the present one gets lower. */
  private @Nullable ResidualPoint earlier;

  /** A correction of the trial, made on first use. */
  private @Nullable ResidualPoint corrected;

  private double radius;
  private double leastTerms = Double.POSITIVE_INFINITY;
  private int iterations;

  /** Whether the Jacobian is the user's, or from central differences and not forward ones. */
  private boolean precise;

  public LevenbergMarquardt(
      ResidualProblem problem,
      double[] start,
      int maxIterations,
      @Nullable Observer<double[]> observer) {
    this.problem = problem;
    this.maxIterations = maxIterations;
    this.observer = observer;
    size = start.length;
    model = new LinearModel(problem.count(), size);
    qr = new PivotedQr(model);
    steps = new DampedStep(qr, size);
    scales = new double[size];
    step = new double[size];
    work = new double[size];
    held = new boolean[size];
    point = problem.newPoint();
    trial = problem.newPoint();
    for (int j = 0; j < size; j++) {
      point.x[j] = problem.clamp(j, start[j]);
    }
    precise = problem.hasJacobian();
  }

  /** Returns the lowest point so far. */
  public double[] x() {
    return lowest().x;
  }

  public Outcome run() {
    try {
      Status end = Double.isFinite(problem.evaluate(point)) ? minimize() : Status.NOT_FINITE;
      boolean swamped = end.converged() && problem.hidesInliers(TOLERANCE * point.value);
      return outcome(swamped ? Status.TOLERANCE_TOO_TIGHT : end);
    } catch (EvaluationCounter.Exhausted e) {
      return outcome(Status.EVALUATION_LIMIT);
    }
  }

  private ResidualPoint lowest() {
    return earlier != null && !(point.value < earlier.value) ? earlier : point;
  }

  private Outcome outcome(Status status) {
    return new Outcome(
        status, lowest().value, lowest().gradientNorm, iterations, problem.counter().count());
  }

  /** Descends, checks the end, and descends again from any lead that the check finds. */
  private Status minimize() {
    Status end = descend();
    int stalls = 0;
    while (end.converged() && !isResolved(end)) {
      double tolerance = resolution();
      boolean diverged = hasDiverged();
      MinimumCheck.Finding finding =
          new MinimumCheck(problem, model, qr, point, tolerance).run(diverged);
      Status verdict = finding.failure() == null ? end : finding.failure();
      ResidualPoint lead = finding.lead();
      if (lead == null || (diverged && verdict == Status.PLATEAU)) {
        return verdict;
      }
      if (iterations == maxIterations) {
        return Status.ITERATION_LIMIT;
      }
      double[] earlierScales = scales.clone();
      ResidualPoint left = point;
      earlier = left;
      point = lead;
      int atLead = iterations + 1;
      end = report() ? descend() : Status.STOPPED;
      boolean lower = point.value < left.value - tolerance;
      if (!lower && (end.converged() || end == Status.NOT_FINITE)) {
        point = left;
        return verdict;
      }
      if (problem.hasJacobian() && hasColumnLeftAtZero(earlierScales, left)) {
        return Status.ZERO_GRADIENT;
      }
      stalls = end == Status.PRECISION_LIMIT && iterations == atLead ? stalls + 1 : 0;
      if (stalls > MAX_STALLS) {
        return Status.LINE_SEARCH_FAILED; // The value falls, but never where the Jacobian says.
      }
    }
    return end;
  }

  /** Returns whether the linear model alone shows that the point is a minimum. */
  private boolean isResolved(Status end) {
    if (end == Status.PRECISION_LIMIT && qr.decrease(qr.rank()) > resolution()) {
      problem.measureNoise(point, model);
    }
    return point.value <= resolution()
        || (qr.rank() == qr.count() && qr.decrease(qr.rank()) <= resolution());
  }

  /** Returns whether the terms have grown until they cancel in a quarter of their digits. */
  private boolean hasDiverged() {
    double terms = model.terms(point);
    return Math.pow(terms / leastTerms, 4) * Math.max(EPSILON, problem.noise() / terms) > 1;
  }

  /** Returns whether the value fell as variables moved whose columns were zero all along. */
  private boolean hasColumnLeftAtZero(double[] earlierScales, ResidualPoint left) {
    for (int j = 0; j < size; j++) {
      if (earlierScales[j] == 0 && scales[j] == 0 && point.x[j] != left.x[j]) {
        trial.copy(point);
        trial.x[j] = left.x[j];
        if (problem.evaluate(trial) > point.value + resolution()) {
          return true;
        }
      }
    }
    return false;
  }

  /**
   * Descends until the noise at the end has been confirmed. On a plateau, differences take steps so
   * long that the model's shape passes for noise, which then keeps them long.
   */
  private Status descend() {
    Status end = takeSteps();
    double unconfirmed = Double.POSITIVE_INFINITY;
    while (end.converged()
        && problem.noise() > COARSE * leastTerms
        && problem.noise() * Noise.MARGIN < unconfirmed) {
      unconfirmed = problem.noise();
      end = takeSteps();
    }
    return end;
  }

  /**
   * Takes steps until the model promises no more, which is {@code STATIONARY}, or until no step
   * lowers the value, which is {@code PRECISION_LIMIT}. Neither has been checked yet.
   */
  private Status takeSteps() {
    Arrays.fill(scales, 0);
    problem.forgetNoise();
    if (!linearize()) {
      return Status.NOT_FINITE;
    }
    radius = Math.max(scaledNorm(point.x), Math.sqrt(point.value));
    while (true) {
      double decrease = qr.decrease(qr.rank());
      boolean arrived = decrease <= Math.max(TOLERANCE * point.value, roundingOfX());
      if (arrived && precise) {
        return Status.STATIONARY;
      }
      if (iterations == maxIterations) {
        return Status.ITERATION_LIMIT;
      }
      double before = point.value;
      if (!arrived && advance(decrease)) {
        if (!report()) {
          return Status.STOPPED;
        }
        // A valley that leads to infinity would offer tiny gains for thousands of iterations.
        if (precise
            && before - point.value < COARSE * Math.min(decrease, before)
            && hasDiverged()) {
          return Status.PRECISION_LIMIT;
        }
      } else if (precise) {
        return Status.PRECISION_LIMIT;
      } else {
        precise = true;
        radius = Math.max(radius, Math.sqrt(point.value));
        if (!linearize()) {
          return Status.NOT_FINITE;
        }
      }
    }
  }

  /** Counts an iteration, and returns false if the observer ends the run. */
  private boolean report() {
    iterations++;
    return observer == null || observer.proceed(outcome(Status.STOPPED), x());
  }

  /** Factors the Jacobian at the point, and returns false if it is not finite. */
  private boolean linearize() {
    if (!problem.linearize(point, model, precise)) {
      return false;
    }
    for (int j = 0; j < size; j++) {
      scales[j] = Math.max(scales[j], model.columnNorm(j));
    }
    leastTerms = Math.min(leastTerms, model.terms(point));
    factorFreeVariables();
    return true;
  }

  /** Holds each variable that the gradient presses against a bound, to within the noise. */
  private void factorFreeVariables() {
    Constraints bounds = problem.bounds();
    double noise = bounds.isEmpty() ? 0 : noise();
    for (int j = 0; j < size; j++) {
      double gradient = model.gradient(j);
      double room = gradient > 0 ? point.x[j] - bounds.lower(j) : bounds.upper(j) - point.x[j];
      held[j] =
          bounds.lower(j) == bounds.upper(j)
              || (gradient != 0 && 2 * room * scales[j] * Math.sqrt(point.value) <= noise);
      step[j] = 0;
    }
    qr.factor(scales, held, step);
  }

  /** Moves to a lower point and factors the Jacobian there, or returns false if there is none. */
  private boolean advance(double decrease) {
    double noise = noise();
    while (true) {
      boolean cut = stepWithinBounds();
      double predicted = model.decrease(step);
      double length = scaledNorm(step);
      double ratio = predicted > 0 ? (point.value - tryStep(length, predicted)) / predicted : 0;
      if (!(ratio >= 0.25)) {
        radius = Math.min(radius, length) * (ratio > 0 ? 0.5 : 0.3);
      } else if (ratio > 0.75) {
        radius = Math.max(radius, 2 * length);
      }
      if (ratio > SUFFICIENT) {
        precise |= decrease <= COARSE * point.value;
        if (moveToTrial()) {
          return true;
        }
        radius = length / 4;
      } else if (cut) {
        factorFreeVariables();
      }
      // A shorter step can gain more than one that a bound has cut, but no more than this.
      if (!((cut ? 2 * length * Math.sqrt(point.value) : predicted) > noise)) {
        return false;
      }
    }
  }

  /**
   * Sets the trial point and the step to it. A variable that would cross a bound stops on it, and
   * the others' step is then found again. Returns whether that happened.
   */
  private boolean stepWithinBounds() {
    System.arraycopy(point.x, 0, trial.x, 0, size);
    for (boolean cut = false; ; cut = true) {
      steps.find(radius, step);
      boolean crossed = false;
      for (int k = 0; k < qr.count(); k++) {
        int j = qr.variable(k);
        double position = point.x[j] + step[j];
        trial.x[j] = problem.clamp(j, position);
        step[j] = trial.x[j] - point.x[j];
        held[j] = trial.x[j] < position || trial.x[j] > position;
        crossed |= held[j];
      }
      if (!crossed) {
        return cut;
      }
      qr.factor(scales, held, step);
    }
  }

  /**
   * Evaluates the trial, and returns its value. In a curved valley a straight step climbs the wall.
   * The residuals at its end show by how much, so a second evaluation can correct it, much as
   * geodesic acceleration does (Transtrum and Sethna, 2012).
   */
  private double tryStep(double length, double predicted) {
    double straight = problem.evaluate(trial);
    if (!Double.isFinite(straight)
        || point.value - straight > 0.75 * predicted
        || predicted < COARSE * point.value) {
      return straight;
    }
    Arrays.fill(work, 0);
    for (int i = 0; i < problem.count(); i++) {
      model.addRow(i, trial.residuals[i] - point.residuals[i] - model.rowTimes(i, step), work);
    }
    ResidualPoint other = corrected == null ? problem.newPoint() : corrected;
    corrected = other;
    steps.cancel(work, other.x);
    if (scaledNorm(other.x) <= MAX_CORRECTION * length) {
      Arrays.setAll(other.x, j -> problem.clamp(j, trial.x[j] + other.x[j]));
      if (problem.evaluate(other) < straight) {
        corrected = trial;
        trial = other;
      }
    }
    return trial.value;
  }

  /** Moves, unless the Jacobian is not finite there. */
  private boolean moveToTrial() {
    swapWithTrial();
    if (linearize()) {
      return true;
    }
    swapWithTrial();
    linearize();
    return false;
  }

  private void swapWithTrial() {
    ResidualPoint old = point;
    point = trial;
    trial = old;
  }

  /** Returns the least change of the value that a check of the end point has to notice. */
  private double resolution() {
    return Math.max(COARSE * point.value, Noise.MARGIN * Noise.MARGIN * noise());
  }

  /** Returns about how much the noise in the residuals, or rounding, changes the value. */
  private double noise() {
    // Beside a pole or the end of a plateau, the model's own shape can pass for any amount of
    // noise.
    double measured = Math.min(problem.noise(), Probe.MOST_ROUNDING * Math.max(1, leastTerms));
    double noise = Math.max(measured, Math.sqrt(roundingOfX()) / (2 * Noise.MARGIN));
    return EPSILON * point.value + noise * (noise + 2 * Math.sqrt(point.value / problem.count()));
  }

  /** Returns the sum of squares that a few roundings of each variable would add. */
  private double roundingOfX() {
    double sum = 0;
    for (int j = 0; j < size; j++) {
      double effect = Noise.MARGIN * EPSILON * point.x[j] * model.columnNorm(j);
      sum += effect * effect;
    }
    return sum;
  }

  private double scaledNorm(double[] vector) {
    double sum = 0;
    for (int j = 0; j < size; j++) {
      sum += (scales[j] * vector[j]) * (scales[j] * vector[j]);
    }
    return Math.sqrt(sum);
  }
}
