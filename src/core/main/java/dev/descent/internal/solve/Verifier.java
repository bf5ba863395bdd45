package dev.descent.internal.solve;

import dev.descent.internal.solve.ConjugateGradients.Finding;
import dev.descent.solve.Status;
import org.jspecify.annotations.Nullable;

/**
 * Measures how much f can still decrease: ½gᵀH⁻¹g, the decrease over a Newton step. No linear
 * change of the variables alters that number.
 *
 * <p>A method's own model underestimates it where a valley has not been explored yet, as between an
 * intercept and a timestamp. So the verifier uses nothing that the model has learned. It runs
 * conjugate gradients on measured curvatures, which needs no value of f to be lower than another.
 */
final class Verifier<V> {
  enum Verdict {
    /** The Newton step gains less than the tolerance. */
    CONVERGED,
    /** The Newton step gains more. */
    CONTINUE,
    /** The step is the best that was found, but how much is left is unknown. */
    INCONCLUSIVE
  }

  /** The least curvature that is looked for, as a share of the typical one: an offset of 1e10. */
  private static final double NARROWEST = 1e-20;

  /** The same in a large problem that shows no sign of collinear variables: an offset of 1e6. */
  private static final double NARROWEST_WITHOUT_SIGNS = 1e-12;

  /** A curvature below this share of the typical one is a sign of nearly collinear variables. */
  private static final double NEARLY_COLLINEAR = 1e-8;

  /**
   * The curvatures of n counts that follow Zipf's law differ by up to this many times n. A wider
   * range is a sign of raw columns, which may have offsets.
   */
  private static final double COUNTS_RANGE = 100;

  /** Up to this n, every verification is thorough, since its history can hold all directions. */
  private static final int ALWAYS_THOROUGH = 400;

  /** A step is good enough once what is left is this share of what it gains. */
  private static final double FORCING = 1e-2;

  /** A verification may take this many steps, or as many as the run has taken evaluations. */
  private static final int LEAST_LIMIT = 200;

  /** The verifications in a row that may bring no progress, where more than noise is left. */
  private static final int MAX_IDLE = 4;

  private final Space<V> space;
  private final Evaluator<V> evaluator;
  private final Scaling<V> scaling;
  private final Probe<V> probe;
  private final Equilibration<V> equilibration;
  private final StoppingTest<V> test;
  private final Point<V> at;
  private final @Nullable ActiveSet<V> box;
  private final ConjugateGradients<V> solver;

  private long stepsLeft;
  private long totalSteps;
  private long pause;
  private double decrease;

  /** Whether conjugate gradients have come to an end, so that the decrease is all that is left. */
  private boolean complete;

  /** Whether there are signs of a narrow valley, or n is small enough to look for one anyway. */
  private boolean thorough = true;

  /** The least curvature that this verification has met, over the typical one. */
  private double least;

  private boolean foundValley;
  private boolean hasMinimum;
  private int idle;
  private double lastValue = Double.POSITIVE_INFINITY;
  private double leastDecrease = Double.POSITIVE_INFINITY;

  Verifier(
      Evaluator<V> evaluator,
      Scaling<V> scaling,
      Probe<V> probe,
      Equilibration<V> equilibration,
      StoppingTest<V> test,
      Point<V> at) {
    this.evaluator = evaluator;
    this.scaling = scaling;
    this.probe = probe;
    this.equilibration = equilibration;
    this.test = test;
    this.at = at;
    space = evaluator.space();
    box = evaluator.box();
    solver = new ConjugateGradients<>(evaluator, scaling, probe, at, false);
  }

  /** Returns the steps of all verifications so far. */
  long totalSteps() {
    return totalSteps;
  }

  /** Returns the iterations that should pass before the next verification. */
  long pause() {
    return pause;
  }

  boolean wasBrief() {
    return !thorough;
  }

  /** Returns the Newton decrement that the last verification found. */
  double decrease() {
    return decrease;
  }

  /** Fills {@code step} with the Newton step. The units must just have been tested. */
  Verdict verify(V step) {
    probe.setScale(test.scale());
    stepsLeft = stepLimit();
    long before = totalSteps;
    int solves = 0;
    do {
      solve(step);
      solves++;
    } while (box != null
        && thorough
        && stepsLeft > 0
        && decrease > test.tolerance()
        && box.holdBlocked(at, step));
    // Holding variables whose gradient points into the box gives a better step, but no proof.
    complete &= solves == 1 || decrease > test.tolerance();
    double gained = lastValue - at.value;
    noteProgress();
    // The expansion knows no bounds, and may promise what they forbid. So the method goes on for as
    // many iterations as this took steps, and what it has gained by the next time counts instead.
    boolean cutShort = isCutShort(step);
    decrease = cutShort && pause > 0 ? Math.min(decrease, gained) : decrease;
    pause = cutShort || idle > 0 ? totalSteps - before : 0;
    if (!thorough && complete && hasMinimum && test.acceptsDecrease(decrease)) {
      searchForValley(step);
    }
    if (!complete || !hasMinimum || probe.isContradicted()) {
      return Verdict.INCONCLUSIVE;
    }
    return test.acceptsDecrease(decrease) ? Verdict.CONVERGED : Verdict.CONTINUE;
  }

  /** Notes that the step has ended on a bound, which is progress however little it gained. */
  void reachedBound() {
    lastValue = Double.POSITIVE_INFINITY;
  }

  /** Returns whether further steps are of no use, since the last ones have brought no progress. */
  boolean hasStalled() {
    boolean onlyNoise = decrease <= Noise.MARGIN * probe.noise() || test.acceptsDecrease(decrease);
    return idle >= (onlyNoise && complete ? 1 : MAX_IDLE);
  }

  /** Returns what it means that no step lowers f at the point that was last verified. */
  Status explainStall() {
    if (!complete || probe.isContradicted()) {
      return Status.LINE_SEARCH_FAILED;
    }
    if (test.acceptsDecrease(decrease)) {
      return Status.STATIONARY;
    }
    if (decrease > Noise.MARGIN * probe.noise()) {
      equilibration.measureNoise();
    }
    // The lowest of many noisy values lies a few deviations below the smooth function.
    double hidden = Noise.MARGIN * Noise.MARGIN * probe.noise();
    double value = Math.abs(at.value);
    // A value that is itself noise around 0 gives no scale, so the noise is compared with 1.
    boolean rounding =
        Math.min(probe.noise(), decrease) <= Probe.MOST_ROUNDING * value
            || (value <= hidden && hidden <= Probe.MOST_ROUNDING);
    return decrease <= hidden && rounding ? test.atPrecisionLimit() : Status.LINE_SEARCH_FAILED;
  }

  /**
   * Runs conjugate gradients until the residual r is too small to matter. It can still gain ‖r‖²
   * over the least curvature, which is unknown. A thorough verification allows for the narrowest
   * valley. A brief one estimates it from the run, and takes at most an eighth of its evaluations.
   */
  private void solve(V step) {
    long n = space.size();
    double unitRange = equilibration.unitRange();
    double evaluations = (double) (evaluator.counter().count() - totalSteps);
    double briefLimit = Math.max(Scaling.SMALL, evaluations / 8);
    // A run takes about the square root of the condition number in evaluations.
    double condition = Math.max(FORCING * unitRange * unitRange, evaluations * evaluations);
    boolean rawColumns = unitRange > n * COUNTS_RANGE;
    least = 1;
    boolean remembersAll = false;
    Finding finding = Finding.CURVED;
    solver.start(step, equilibration.curvature());
    for (long steps = 0; ; steps++) {
      thorough = foundValley || n <= ALWAYS_THOROUGH || rawColumns || least < NEARLY_COLLINEAR;
      double suspected = Math.min(least * least, 1 / (FORCING * condition));
      double narrowest = thorough || steps < 2 ? NARROWEST : suspected;
      boolean solved =
          isSolved(narrowest) || (!thorough && steps >= briefLimit) || isCutShort(step);
      // With a history of n directions, only noise outlasts a few times n steps.
      boolean onlyNoise = finding == Finding.NOISE || (remembersAll && steps > 4 * n);
      if (solved || onlyNoise || finding != Finding.CURVED || stepsLeft == 0) {
        // Differences cannot follow a valley that is narrower than their own error.
        double error = evaluator.problem().hasNumericGradient() ? probe.gradientPrecision() : 0;
        boolean unresolved = (onlyNoise || least < Noise.MARGIN * error) && unitRange * error > 1;
        complete = finding != Finding.NOT_FINITE && stepsLeft > 0 && !unresolved;
        hasMinimum = finding != Finding.NO_MINIMUM;
        // Where the method has broken off, the slope that it has not followed counts too.
        decrease = solver.decrease() + (onlyNoise || !hasMinimum ? remaining() / 2 : 0);
        return;
      }
      if (thorough) {
        remembersAll = solver.remember();
      }
      finding = advance(step);
    }
  }

  /**
   * Goes on from a brief verification that is about to accept the point. A column with a small mean
   * and a far smaller spread gives no sign of its valley, whose slope shows only once the rest of
   * the residual is gone.
   */
  private void searchForValley(V step) {
    // A variable moves far along such a valley, which is no gain unless its L1 penalty is tiny.
    double tiny =
        Math.sqrt(NEARLY_COLLINEAR * equilibration.curvature()) * Math.sqrt(probe.scale());
    if (box != null && box.holdPenalized(at, scaling.units(), tiny)) {
      solver.restart();
    }
    double before = solver.decrease();
    stepsLeft = 2 * stepLimit();
    Finding finding = Finding.CURVED;
    while (finding == Finding.CURVED && stepsLeft > 0 && !isSolved(NARROWEST_WITHOUT_SIGNS)) {
      if (least < NEARLY_COLLINEAR) {
        solver.remember();
      }
      finding = advance(step);
    }
    if (box != null) {
      box.release(at);
    }
    double found = solver.decrease() - before;
    // Less may be the last digits of a wide valley, or a promise that the bounds forbid.
    if (FORCING * found > test.tolerance()) {
      decrease += found;
      foundValley = least < NEARLY_COLLINEAR;
    }
  }

  private Finding advance(V step) {
    Finding finding = solver.step(step);
    least = Math.min(least, solver.curvature() / equilibration.curvature());
    stepsLeft--;
    totalSteps++;
    return finding;
  }

  private long stepLimit() {
    return Math.max(LEAST_LIMIT, evaluator.counter().count());
  }

  /** Returns twice what the residual could gain at the typical curvature. */
  private double remaining() {
    return solver.residualNorm() / equilibration.curvature() * solver.residualNorm();
  }

  /** Returns whether the residual gains too little even at this share of the typical curvature. */
  private boolean isSolved(double narrowest) {
    double enough = Math.max(test.tolerance(), FORCING * solver.decrease());
    return remaining() <= enough * Math.min(least, narrowest);
  }

  /** Returns whether a brief verification has found a step that matters, but crosses a bound. */
  private boolean isCutShort(V step) {
    return box != null
        && !thorough
        && solver.decrease() > test.tolerance()
        && box.firstBreakpoint(at.x, step) < 1;
  }

  /** A decrement that has shrunk is progress too, even if the noise hides it in f. */
  private void noteProgress() {
    double gained = lastValue - at.value;
    double noise = Noise.MARGIN * probe.noise();
    boolean lower = gained > Math.max(FORCING * FORCING * decrease, noise);
    boolean shrunk = decrease < leastDecrease / 4;
    idle = lower || shrunk ? 0 : idle + 1;
    leastDecrease = lower ? decrease : Math.min(leastDecrease, decrease);
    lastValue = at.value;
  }
}
