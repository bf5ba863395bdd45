package dev.descent.internal.solve;

import dev.descent.internal.solve.HessianModel.Step;
import dev.descent.internal.solve.LineSearch.Result;
import dev.descent.solve.Outcome;
import dev.descent.solve.Status;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/**
 * The loop that all methods share: choose a line, search it, move, and decide whether to stop.
 *
 * <p>A method's own model may only suggest that the run has converged, and a failed line search
 * proves nothing either. Both lead to {@link #verify}, which measures what is left to gain.
 */
public final class Driver<V> {
  /** The steps that verifications may take in all, for each iteration of the limit. */
  private static final int VERIFICATION_STEPS = 10;

  /** Iterations between the checks for a run that is crawling down an endless valley. */
  private static final int RUNAWAY_PERIOD = 20;

  /** The slope over the first step may promise at most this many times |f|. */
  private static final double MAX_FIRST_DECREASE = 20;

  /** The last step's gain is compared with its prediction only above this many roundings of f. */
  private static final double MEASURABLE = 1e4;

  /** A run that is this long, although it has found units, has nearly collinear variables. */
  private static final int SLOW_RUN = 2_000;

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
  private final Equilibration<V> equilibration;
  private final NewtonDecrement<V> decrement;
  private final RescalingSchedule schedule;
  private final StallDetector stall = new StallDetector();
  private final V work;
  private final Point<V> current;

  /** The lowest point so far. Only fixed steps can make it differ from the current one. */
  private final Point<V> best;

  /** The last step, until the model has learned from it. */
  private @Nullable Step<V> last;

  /** Whether the model may learn from the step that is being taken. */
  private boolean learns;

  /** Whether the step that is being taken ends the run. */
  private boolean finishing;

  /**
   * The decrease that the slope promised over the last step, or under a fixed step its direction.
   */
  private double lastDecrease;

  private int iterations;

  /** Allocates everything that the run will need. */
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
    model = settings.method().model(space, evaluator, settings.history());
    scaling = new Scaling<>(space);
    direction = new SearchDirection<>(space, model, scaling, box);
    search = new LineSearch<>(space, evaluator, direction, box);
    Probe<V> probe = new Probe<>(space, evaluator, box, search.trial());
    work = space.allocate();
    V second = space.allocate();
    equilibration = new Equilibration<>(space, scaling, probe, box, work, second);
    // A verification needs a model that learns from steps. A Newton method gets a separate one.
    HessianModel<V> secant =
        settings.method().isQuasiNewton()
            ? model
            : new Lbfgs<>(
                space, space.size() <= Lbfgs.SMALL ? OptionalInt.empty() : OptionalInt.of(2));
    decrement = new NewtonDecrement<>(space, evaluator, scaling, probe, box, secant, work, second);
    schedule = new RescalingSchedule(space.size(), settings.method());
    current = new Point<>(space);
    best = settings.fixedStep().isPresent() ? new Point<>(space) : current;
  }

  /** Returns the start, for the caller to fill, and after that the best accepted point. */
  public V x() {
    return best.x;
  }

  public Outcome run() {
    return outcome(minimize(), best);
  }

  private Status minimize() {
    if (box != null) {
      box.clamp(best.x);
      if (Double.isNaN(space.maxAbs(best.x))) {
        best.value = Double.NaN;
        best.gradientNorm = Double.NaN;
        return Status.NOT_FINITE; // NaN is within no bounds, so the objective must not see it.
      }
    }
    if (best != current) {
      space.copy(current.x, best.x);
    }
    current.value = evaluator.evaluate(current.x, current.gradient);
    current.gradientNorm = space.norm(current.gradient);
    keep();
    if (!current.isFinite()) {
      return counter.isExhausted() ? Status.EVALUATION_LIMIT : Status.NOT_FINITE;
    }
    try {
      Status end = start();
      if (end.converged()) {
        keep(); // The status speaks of this point, even if a fixed step once passed a lower one.
      }
      return end;
    } catch (EvaluationCounter.Exhausted e) {
      return Status.EVALUATION_LIMIT;
    }
  }

  private Status start() {
    try {
      if (current.gradientNorm == 0 && gradientIsLeftAtZero()) {
        return Status.ZERO_GRADIENT;
      }
    } finally {
      if (box != null) {
        box.start(current); // However the run ends, its value includes the L1 penalty.
      }
    }
    scaling.guess(current);
    restartModels();
    // A step of one unit, or shorter if its slope would promise many times the size of f.
    double norm = scaling.gradientNorm(current.gradient);
    lastDecrease =
        current.value == 0 ? norm : Math.min(norm, MAX_FIRST_DECREASE * Math.abs(current.value));
    return iterate(new StoppingTest<>(space, evaluator, settings.gradientTolerance(), current));
  }

  private Status iterate(StoppingTest<V> test) {
    while (true) {
      Status end = finishing ? Status.STATIONARY : test.test(current);
      // The limit on iterations also bounds the steps that verifications take.
      long verified = decrement.totalSteps() / VERIFICATION_STEPS;
      if (iterations == settings.maxIterations() || verified > settings.maxIterations()) {
        return end == null ? Status.ITERATION_LIMIT : end;
      }
      if (end == null) {
        end = descend(test);
      }
      if (end != null && !(end.converged() && leaveSaddle())) {
        return end;
      }
      accept(test);
      if (observer != null && !observer.proceed(outcome(Status.STOPPED, current), current.x)) {
        return Status.STOPPED;
      }
    }
  }

  /** Leaves the next point in the search's trial and returns null, or returns why there is none. */
  private @Nullable Status descend(StoppingTest<V> test) {
    if (iterations % RUNAWAY_PERIOD == 0 && searchAlongX(test)) {
      return null;
    }
    if (current.gradientNorm == 0) {
      return box == null ? verify(test) : Status.STATIONARY;
    }
    if (iterations == SLOW_RUN && !scaling.isIdentity()) {
      model.lengthenHistory();
    }
    direction.compute(current, last, lastDecrease);
    last = null;
    learns = true;
    double decrease = -direction.slope() / 2;
    if (test.hasVanished(current, decrease)) {
      return Status.STATIONARY;
    }
    if (direction.isFromModel()) {
      double sensitivity = model.exactSensitivity(current.x);
      if (!Double.isNaN(sensitivity)) {
        ValueScale scale = test.scale(current, sensitivity, 0);
        if (test.accepts(decrease, scale)) {
          return test.isNegligible(decrease, scale) ? Status.STATIONARY : finish(decrease, scale);
        }
      } else if (test.seemsConverged(current, decrease)) {
        return verify(test);
      }
    }
    if (settings.fixedStep().isPresent()) {
      search.sample(current, settings.fixedStep().getAsDouble());
      return search.trial().isFinite() ? null : Status.NOT_FINITE;
    }
    if (schedule.takeVerification(iterations)) {
      return verify(test);
    }
    if (schedule.takeRescaling(iterations) && rescale()) {
      direction.compute(current, null, lastDecrease);
    }
    Result result = stall.stepsHaveStalled() ? Result.FAILED : searchLine();
    return result == Result.FAILED ? verify(test) : unlessFound(result);
  }

  /**
   * Measures the Newton decrement, in units that have just been tested. The run ends if it is
   * small, or if no step can realize it.
   */
  private @Nullable Status verify(StoppingTest<V> test) {
    rescale();
    double length = scaling.stepNorm(current.x);
    ValueScale scale =
        test.scale(current, equilibration.curvature() * length * length, leastProbeScale());
    double decrease = decrement.measure(current, scale, equilibration, direction.vector());
    if (box != null && box.holdBlocked(current, direction.vector())) {
      decrease = decrement.measure(current, scale, equilibration, direction.vector());
    }
    double mostDecrease = decrement.isComplete() ? decrease : Double.POSITIVE_INFINITY;
    double noise = test.noise(current, scale);
    double rounding = Evaluator.ROUNDINGS * evaluator.precision() * scale.value();
    stall.verified(current.value, decrease, rounding, noise);
    learns = false;
    boolean whole = direction.adopt(current);
    boolean contradicted = test.contradictsGradient(current, equilibration.mismatch(), scale);
    boolean runOff = test.hasRunOff(current, scale);
    if (test.accepts(mostDecrease, scale) && !runOff) {
      if (contradicted) {
        return Status.LINE_SEARCH_FAILED;
      }
      boolean done =
          stall.verificationsRepeat() || (box == null && test.isNegligible(decrease, scale));
      return done ? Status.STATIONARY : finish(decrease, scale);
    }
    if (stall.allowsSearch(mostDecrease <= noise)) {
      if (!whole) {
        direction.compute(current, null, lastDecrease);
      }
      Result result = searchLine();
      if (result == Result.FAILED && decrease > noise) {
        direction.steepestDescent(current, cauchyDecrease());
        result = searchLine();
      }
      if (result != Result.FAILED) {
        return unlessFound(result);
      }
    }
    if (searchAlongX(test)) {
      return null;
    }
    return runOff
        ? Status.UNBOUNDED
        : contradicted ? Status.LINE_SEARCH_FAILED : test.atStall(current, mostDecrease, scale);
  }

  /**
   * Takes the last Newton step, unless rounding makes it raise f. If f clearly does not decrease as
   * promised, the valley is curved and may hold more, so the run goes on.
   */
  private @Nullable Status finish(double decrease, ValueScale scale) {
    search.sample(current, 1);
    double gain = search.trial().isFinite() ? current.value - search.trial().value : -decrease;
    double rounding = MEASURABLE * evaluator.precision() * scale.value();
    boolean confirmed = decrease <= rounding || Math.abs(gain - decrease) <= decrease / 4;
    if (gain >= 0 && search.trial().isFinite()) {
      finishing = confirmed;
      return null;
    }
    return !confirmed && searchLine() == Result.FOUND ? null : Status.STATIONARY;
  }

  private Result searchLine() {
    return search.search(current, model.curvatureConstant());
  }

  private static @Nullable Status unlessFound(Result result) {
    return result == Result.FOUND ? null : Status.UNBOUNDED;
  }

  /** Tests the units, and returns whether they have changed. */
  private boolean rescale() {
    double scale = Math.max(Math.abs(current.value), leastProbeScale());
    double norm = scaling.gradientNorm(current.gradient);
    double decrease = direction.isFromModel() ? -direction.slope() : lastDecrease;
    if (!equilibration.run(current, scale, norm / decrease * norm)) {
      return false;
    }
    restartModels();
    lastDecrease = cauchyDecrease();
    return true;
  }

  private void restartModels() {
    scaling.restart(model);
    decrement.restart();
  }

  /** Returns what the slope promises over a step of steepest descent at the typical curvature. */
  private double cauchyDecrease() {
    double norm = scaling.gradientNorm(current.gradient);
    return norm / equilibration.curvature() * norm;
  }

  /** Returns a change of f that needs steps well above the rounding of x, even where f is 0. */
  private double leastProbeScale() {
    space.multiply(work, current.gradient, current.x);
    double scale = space.norm(work);
    return scale > 0 || current.value != 0 ? scale : lastDecrease;
  }

  /**
   * Searches along x itself if the run seems to be running off. Far down a straight valley, x
   * points along the floor more exactly than any direction made of gradients.
   */
  private boolean searchAlongX(StoppingTest<V> test) {
    if (settings.fixedStep().isPresent() || !test.isRunningOff(current)) {
      return false;
    }
    last = null; // The search overwrites its vectors.
    learns = false;
    space.copy(direction.vector(), current.x);
    direction.adopt(current);
    return searchLine() == Result.FOUND;
  }

  /** Looks for a lower point along a direction of negative curvature, in both senses. */
  private boolean leaveSaddle() {
    if (!model.negativeCurvature(current, direction.vector())) {
      return false;
    }
    direction.adopt(current);
    double margin = Math.sqrt(space.epsilon()) * Math.abs(current.value);
    for (double step = 1; Math.abs(step) > Math.cbrt(space.epsilon()); step /= -2) {
      search.sample(current, step);
      if (search.trial().isFinite() && search.trial().value < current.value - margin) {
        finishing = false;
        learns = false;
        return true;
      }
    }
    return false;
  }

  /** Returns whether the gradient is zero at a nearby point too, although the value differs. */
  private boolean gradientIsLeftAtZero() {
    Point<V> near = search.trial();
    space.magnitudes(work, current.x, 1);
    space.map(Operation.RANDOM, work, 0, work);
    for (double step : ZERO_GRADIENT_STEPS) {
      for (int sign = 1; sign >= -1; sign -= 2) {
        space.add(near.x, 1, current.x, sign * step, work);
        if (box != null) {
          box.clamp(near.x);
        }
        near.value = evaluator.evaluate(near.x, near.gradient);
        if (Double.isFinite(near.value) && near.value != current.value) {
          return space.maxAbs(near.gradient) == 0;
        }
      }
    }
    return false;
  }

  private void accept(StoppingTest<V> test) {
    Point<V> change = search.trial();
    // A fixed step's decrease says nothing of how near the minimum is; that of its direction does.
    double multiple = settings.fixedStep().isPresent() ? 1 : search.step();
    double decrease = Math.abs(multiple * direction.slope());
    schedule.stepped(learns ? multiple : 1);
    lastDecrease = Math.max(decrease, space.epsilon() * Math.abs(change.value));
    stall.stepped(current.value, change.value);
    current.swap(change);
    space.add(change.x, 1, current.x, -1, change.x);
    space.add(change.gradient, 1, current.gradient, -1, change.gradient);
    if (box != null) {
      box.mask(change.gradient);
      finishing &= !box.update(current);
    }
    last = learns ? new Step<>(change, search.step(), search.step() * direction.slope()) : null;
    test.moved(change.value, current);
    iterations++;
    if (current.value <= best.value) {
      keep();
    }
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
