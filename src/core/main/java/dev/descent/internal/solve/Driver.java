package dev.descent.internal.solve;

import dev.descent.internal.solve.HessianModel.Step;
import dev.descent.internal.solve.LineSearch.Result;
import dev.descent.internal.solve.Verifier.Verdict;
import dev.descent.solve.Outcome;
import dev.descent.solve.Status;
import org.jspecify.annotations.Nullable;

/**
 * The loop that all methods share: choose a direction, search along it, and accept the point.
 *
 * <p>A method's own model may only suggest that the run has converged, and a failed line search
 * proves nothing either. Both lead to the {@link Verifier}, which measures what is left to gain.
 */
public final class Driver<V> {
  /** Ends the run from inside a step. */
  private static final class Ended extends RuntimeException {
    private final Status status;

    Ended(Status status) {
      super(null, null, false, false);
      this.status = status;
    }
  }

  /**
   * The iterations after which a Newton method is slow. A quasi-Newton one gets 4 times as many.
   */
  private static final int PERIOD = 50;

  /** A step that is this many powers of 10 from the model's hints at bad units. */
  private static final double MISJUDGED_DIGITS = 4;

  /** The slope over the first step may promise at most this many times |f|. */
  private static final double MAX_FIRST_DECREASE = 20;

  /** Lengths of a step, relative to x, at which a gradient of zero is looked for again. */
  private static final double[] ZERO_GRADIENT_STEPS = {1e-3, 1e-9, 1e-15, 1e3};

  private final Space<V> space;
  private final Settings settings;
  private final EvaluationCounter counter;
  private final @Nullable Observer<V> observer;
  private final @Nullable ActiveSet<V> box;
  private final Evaluator<V> evaluator;
  private final HessianModel<V> model;
  private final Scaling<V> scaling;
  private final SearchDirection<V> direction;
  private final LineSearch<V> search;
  private final Probe<V> probe;
  private final Equilibration<V> equilibration;
  private final StoppingTest<V> test;
  private final Verifier<V> verifier;
  private final Divergence<V> divergence;
  private final Point<V> current;
  private final Point<V> trial;

  /** The lowest point so far. Only fixed steps can make it differ from the current one. */
  private final Point<V> best;

  /** The last step, if it was the model's own, until the model has learned from it. */
  private @Nullable Step<V> last;

  /** The decrease that the slope promised over the last step, or a fixed step's direction. */
  private double lastDecrease;

  private int iterations;
  private int verifiedAt;
  private int rescaledAt;
  private boolean verificationIsDue;

  /** Allocates everything that the run will need, but for the verifier's longer history. */
  public Driver(
      Space<V> space,
      Problem<V> problem,
      Settings settings,
      EvaluationCounter counter,
      @Nullable Observer<V> observer) {
    this.space = space;
    this.settings = settings;
    this.counter = counter;
    this.observer = observer;
    Constraints constraints = settings.constraints();
    box = constraints.isEmpty() ? null : new ActiveSet<>(space, problem, constraints);
    evaluator = new Evaluator<>(space, problem, counter, box);
    current = new Point<>(space);
    trial = new Point<>(space);
    best = settings.fixedStep().isPresent() ? new Point<>(space) : current;
    scaling = new Scaling<>(space);
    probe = new Probe<>(evaluator, scaling, current, trial);
    model = settings.method().model(evaluator, scaling, probe, current, settings.history());
    direction = new SearchDirection<>(evaluator, model, scaling, current);
    search = new LineSearch<>(evaluator, direction, current, trial);
    equilibration = new Equilibration<>(evaluator, scaling, probe, current);
    test = new StoppingTest<>(space, settings.gradientTolerance(), current);
    verifier = new Verifier<>(evaluator, scaling, probe, equilibration, test, current);
    divergence = new Divergence<>(space, current);
  }

  /** Returns the start, for the caller to fill, and after that the best accepted point. */
  public V x() {
    return best.x;
  }

  public Outcome run() {
    Status end;
    try {
      start();
      do {
        end = iterate();
      } while (end.converged() && leaveSaddle());
    } catch (Ended e) {
      end = e.status;
    } catch (EvaluationCounter.Exhausted e) {
      end = Status.EVALUATION_LIMIT;
    }
    if (end.converged()) {
      keep(); // The status speaks of this point, even if a fixed step once passed a lower one.
    }
    return outcome(end, best);
  }

  private Status iterate() {
    while (!test.acceptsGradient()) {
      // The limit on iterations also bounds the steps that verifications take.
      if (Math.max(iterations, verifier.totalSteps() / PERIOD) >= settings.maxIterations()) {
        return Status.ITERATION_LIMIT;
      }
      chooseDirection();
      double predicted = -direction.slope() / 2;
      if (test.hasVanished(predicted)) {
        return Status.STATIONARY;
      }
      if (knowsItHasConverged(predicted)) {
        if (finish(predicted)) {
          return Status.STATIONARY;
        }
        continue;
      }
      boolean seemsConverged =
          direction.isFromModel()
              && test.seemsConverged(predicted)
              && iterations - verifiedAt >= verifier.pause();
      if (!seemsConverged && !isSlow() && takeOwnStep()) {
        continue;
      }
      if (verify() == Verdict.CONVERGED) {
        if (verifier.hasStalled() || finish(verifier.decrease())) {
          return Status.STATIONARY;
        }
      } else if (!recover()) {
        return divergence.explainsStall() ? Status.UNBOUNDED : verifier.explainStall();
      }
    }
    return Status.STATIONARY;
  }

  private void start() {
    if (box != null) {
      box.clamp(best.x);
      if (Double.isNaN(space.maxAbs(best.x))) {
        best.value = Double.NaN;
        best.gradientNorm = Double.NaN;
        throw new Ended(Status.NOT_FINITE); // NaN is within no bounds, so f must not see it.
      }
    }
    if (best != current) {
      space.copy(current.x, best.x);
    }
    current.value = evaluator.evaluate(current.x, current.gradient);
    current.gradientNorm = space.norm(current.gradient);
    keep();
    if (!current.isFinite()) {
      throw new Ended(counter.isExhausted() ? Status.EVALUATION_LIMIT : Status.NOT_FINITE);
    }
    try {
      if (current.gradientNorm == 0 && gradientIsLeftAtZero()) {
        throw new Ended(Status.ZERO_GRADIENT);
      }
    } finally {
      if (box != null) {
        box.start(current); // However the run ends, its value includes the L1 penalty.
      }
    }
    test.start();
    divergence.start();
    scaling.guess(current);
    // A step of one unit, or shorter if its slope would promise many times the size of f.
    double norm = scaling.gradientNorm(current.gradient);
    lastDecrease =
        current.value == 0 ? norm : Math.min(norm, MAX_FIRST_DECREASE * Math.abs(current.value));
  }

  /**
   * Tests the units too: at the start if the model needs them, after a step that was far from the
   * model's, and in a long run of a large problem. Each test comes at least twice as late as the
   * last.
   */
  private void chooseDirection() {
    if (!settings.method().isQuasiNewton()) {
      probe.setScale(test.scale());
    }
    boolean misjudged = last != null && Math.abs(Math.log10(last.multiple())) > MISJUDGED_DIGITS;
    if (iterations == 0 && model.needsUnits()) {
      rescale();
    }
    direction.compute(last, lastDecrease);
    last = null;
    boolean large = space.size() > Scaling.SMALL;
    boolean due = misjudged || (large && iterations >= PERIOD);
    if (due && iterations >= 2 * rescaledAt && rescale()) {
      direction.compute(null, lastDecrease);
    }
  }

  /** Newton's method with the user's own positive definite Hessian needs no verification. */
  private boolean knowsItHasConverged(double predicted) {
    double sensitivity = direction.isFromModel() ? model.exactSensitivity(current.x) : Double.NaN;
    if (Double.isNaN(sensitivity)) {
      return false;
    }
    test.setSensitivity(sensitivity);
    return test.acceptsDecrease(predicted) && !isSlow();
  }

  /**
   * A method can crawl along a narrow valley that a Newton step resolves. That step takes about n
   * evaluations, so it is worth trying once the method has spent as many.
   */
  private boolean isSlow() {
    long period = settings.method().isQuasiNewton() ? Math.max(4 * PERIOD, space.size()) : PERIOD;
    return verificationIsDue
        || (settings.fixedStep().isEmpty() && iterations - verifiedAt >= period);
  }

  /** Moves along the method's direction, or returns false if it has no lower point. */
  private boolean takeOwnStep() {
    if (settings.fixedStep().isEmpty()) {
      return searchLine(true);
    }
    if (current.gradientNorm == 0) {
      return false;
    }
    search.sample(settings.fixedStep().getAsDouble());
    if (!trial.isFinite()) {
      throw new Ended(Status.NOT_FINITE);
    }
    accept(true);
    return true;
  }

  /** Leaves the Newton step as the direction. */
  private Verdict verify() {
    verifiedAt = iterations;
    verificationIsDue = false;
    double scale = test.scale();
    rescale();
    double length = scaling.stepNorm(current.x);
    test.setSensitivity(equilibration.curvature() * length * length);
    if (test.scale() < Probe.MOST_ROUNDING * scale) {
      rescale(); // Most of f has proved to be a constant, so the probes were too long.
    }
    Verdict verdict = verifier.verify(direction.vector());
    direction.adopt();
    return divergence.explainsStall() ? Verdict.INCONCLUSIVE : verdict;
  }

  /**
   * Takes the last Newton step, unless noise makes it raise f, and returns whether the run is over.
   * If f does not decrease as promised, the valley is curved and may hold more, unless a brief
   * verification has seen no sign of one. A variable that the step sets free may always gain more.
   */
  private boolean finish(double promised) {
    if (promised <= space.epsilon() * test.scale() && box == null) {
      return true;
    }
    double expected = -direction.slope() / 2;
    search.sample(1);
    double gain = trial.isFinite() ? current.value - trial.value : Double.NEGATIVE_INFINITY;
    boolean confirmed =
        Math.abs(gain - expected) <= expected / 4 + probe.noise() / Probe.MOST_ROUNDING;
    if (gain < 0) {
      return confirmed || verifier.wasBrief() || !searchLine(false);
    }
    boolean freed = accept(false);
    return !freed && (confirmed || (verifier.wasBrief() && test.acceptsDecrease(gain)));
  }

  /**
   * Searches along the Newton step, and then the gradient. Returns false if f cannot be lowered.
   */
  private boolean recover() {
    if (verifier.hasStalled()) {
      return false;
    }
    if (searchLine(false)) {
      if (search.endedAtBound()) {
        verifier.reachedBound();
        verificationIsDue = true; // The rest of the Newton step is still to be taken.
      }
      return true;
    }
    if (verifier.decrease() <= Noise.MARGIN * probe.noise()) {
      return false;
    }
    direction.steepestDescent(cauchyDecrease());
    return searchLine(false);
  }

  private boolean searchLine(boolean learn) {
    Result result = search.search(model.curvatureConstant(), settings.method().isQuasiNewton());
    if (result == Result.UNBOUNDED) {
      throw new Ended(Status.UNBOUNDED);
    }
    if (result == Result.FOUND) {
      accept(learn);
    }
    return result == Result.FOUND;
  }

  /** Tests the units, and returns whether they have changed. */
  private boolean rescale() {
    rescaledAt = iterations;
    probe.setScale(test.scale());
    boolean changed = equilibration.run();
    if (changed) {
      model.restart();
      lastDecrease = cauchyDecrease();
    }
    return changed;
  }

  /** Returns what the slope promises over a step of steepest descent at the typical curvature. */
  private double cauchyDecrease() {
    double norm = scaling.gradientNorm(current.gradient);
    return norm / equilibration.curvature() * norm;
  }

  /** Moves to a lower point along a direction of negative curvature, if the model knows one. */
  private boolean leaveSaddle() {
    probe.setScale(test.scale());
    if (iterations == settings.maxIterations()
        || !model.negativeCurvature(current, direction.vector())) {
      return false;
    }
    direction.adopt();
    double margin = Math.sqrt(space.epsilon()) * Math.abs(current.value);
    for (double step = 1; Math.abs(step) > Math.cbrt(space.epsilon()); step /= -2) {
      search.sample(step);
      if (trial.isFinite() && trial.value < current.value - margin) {
        accept(false);
        return true;
      }
    }
    return false;
  }

  /** Returns whether the gradient is zero at a nearby point too, although the value differs. */
  private boolean gradientIsLeftAtZero() {
    V offset = direction.vector();
    space.magnitudes(offset, current.x, 1);
    space.map(Operation.RANDOM, offset, 0, offset);
    for (double step : ZERO_GRADIENT_STEPS) {
      for (int sign = 1; sign >= -1; sign -= 2) {
        search.sample(sign * step);
        if (Double.isFinite(trial.value) && trial.value != current.value) {
          return trial.gradientNorm == 0;
        }
      }
    }
    return false;
  }

  /**
   * Moves to the trial point, and returns whether that has set a variable free.
   *
   * @param learn whether the step is along the model's own direction
   */
  private boolean accept(boolean learn) {
    // A fixed step's decrease says nothing of how near the minimum is; that of its direction does.
    double multiple = settings.fixedStep().isPresent() ? 1 : search.step();
    lastDecrease =
        Math.max(Math.abs(multiple * direction.slope()), space.epsilon() * Math.abs(trial.value));
    current.swap(trial);
    space.add(trial.x, 1, current.x, -1, trial.x);
    V before = box == null ? trial.gradient : box.wholeGradient();
    space.add(trial.gradient, 1, current.gradient, -1, before);
    boolean freed = box != null && box.update(current);
    if (box != null) {
      box.mask(trial.gradient);
    }
    last = learn ? new Step<>(trial, search.step(), search.step() * direction.slope()) : null;
    iterations++;
    test.moved(trial.value);
    probe.moved();
    divergence.moved();
    if (current.value <= best.value) {
      keep();
    }
    if (observer != null && !observer.proceed(outcome(Status.STOPPED, current), current.x)) {
      throw new Ended(Status.STOPPED);
    }
    if (divergence.isCertain()) {
      throw new Ended(Status.UNBOUNDED);
    }
    return freed;
  }

  private void keep() {
    if (best != current) {
      space.copy(best.x, current.x);
      best.value = current.value;
      best.gradientNorm = current.gradientNorm;
    }
  }

  private Outcome outcome(Status status, Point<V> point) {
    return new Outcome(status, point.value, point.gradientNorm, iterations, counter.count());
  }
}
