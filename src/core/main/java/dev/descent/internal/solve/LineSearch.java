package dev.descent.internal.solve;

import dev.descent.internal.solve.Bracket.Sample;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Finds a step that meets the strong Wolfe conditions, or failing that the lowest one tried. Where
 * two values differ by no more than rounding, their slopes say which is lower, as in Hager and
 * Zhang (2005). A step that raises f is never taken. Where the line leaves the box, the search
 * follows its projection onto the box.
 */
final class LineSearch<V> {
  /** How a search ended. */
  enum Result {
    /** The trial point holds the step to take. */
    FOUND,
    /** No step lowers f. */
    FAILED,
    /** f reached -∞. */
    UNBOUNDED
  }

  /** c₁ of the Wolfe conditions: the share of the decrease that the slope promises. */
  private static final double SUFFICIENT = 1e-4;

  /** An interval that is this small a share of the step holds no better one. */
  private static final double NARROW = 0.01;

  /**
   * After this many short steps, the next search begins at twice the step. A model keeps falling
   * short where f flattens out, as at a singular minimum or on the way in from a far start.
   */
  private static final int SHORT_STEPS = 2;

  private static final int MAX_TRIALS = 30;

  private record Lowest(double step, double value, double gradientNorm) {}

  private final Space<V> space;
  private final Evaluator<V> evaluator;
  private final SearchDirection<V> direction;
  private final @Nullable ActiveSet<V> box;
  private final double[] sums = new double[2];
  private final Point<V> from;
  private final Point<V> trial;

  /** The gradient at the lowest trial so far, which saves evaluating it again. */
  private V spare;

  private double step;

  /** The step at which the first variable reaches a bound, or NaN until it is needed. */
  private double breakpoint;

  /** First trials in a row that were taken, but left much of the slope. */
  private int shortSteps;

  /** Makes a search that starts at {@code from}, and leaves each point that it tries in trial. */
  LineSearch(Evaluator<V> evaluator, SearchDirection<V> direction, Point<V> from, Point<V> trial) {
    this.evaluator = evaluator;
    this.direction = direction;
    this.from = from;
    this.trial = trial;
    space = evaluator.space();
    box = evaluator.box();
    spare = space.allocate();
  }

  /** Returns the multiple of the direction that leads to {@link #trial}. */
  double step() {
    return step;
  }

  /** Returns whether the last search was cut short where a variable reached a bound. */
  boolean endedAtBound() {
    return step == breakpoint;
  }

  /** Evaluates one step, and returns the slope there. */
  double sample(double multiple) {
    place(multiple);
    trial.value = evaluator.evaluate(trial.x, trial.gradient);
    space.dots(List.of(trial.gradient), direction.vector(), trial.gradient, sums);
    trial.gradientNorm = space.norm(trial.gradient, sums[1]);
    return box == null ? sums[0] : box.slope(trial, direction.vector());
  }

  /**
   * Searches from the step 1, or 2 if that is allowed.
   *
   * @param curvature c₂ of the Wolfe conditions
   */
  Result search(double curvature, boolean mayDouble) {
    double slope = direction.slope();
    if (!(slope < 0 && Double.isFinite(slope))) {
      return Result.FAILED;
    }
    double epsilon = space.epsilon();
    double noise = Noise.MARGIN * Noise.MARGIN * epsilon * Math.abs(from.value);
    Bracket bracket = new Bracket(slope);
    Lowest lowest = new Lowest(0, from.value, from.gradientNorm);
    double next = mayDouble && shortSteps >= SHORT_STEPS ? 2 : 1;
    breakpoint = Double.NaN;
    int earlier = shortSteps;
    shortSteps = 0;
    for (int trials = 0; trials < MAX_TRIALS; trials++) {
      double trialSlope = sample(next);
      if (trial.value == Double.NEGATIVE_INFINITY) {
        return Result.UNBOUNDED;
      }
      double change = trial.isFinite() ? trial.value - from.value : Double.NaN;
      // The projection has a kink at each bound, where the slope can jump past the upper limit.
      boolean level =
          (box == null ? Math.abs(trialSlope) : -trialSlope) <= curvature * -slope
              || step == breakpoint;
      boolean unclear = Math.abs(change) <= noise;
      if (level && change <= (unclear ? 0 : SUFFICIENT * step * slope)) {
        boolean fellShort = trials == 0 && trialSlope < (step == 1 ? 0.25 : 0.05) * slope;
        shortSteps = fellShort ? earlier + 1 : 0;
        return Result.FOUND;
      }
      if (trial.isFinite() && trial.value < lowest.value) {
        lowest = new Lowest(step, trial.value, trial.gradientNorm);
        tradeSpare();
      }
      // The step is so short that it rounds to no move, and a longer one has failed.
      boolean vanished = change == 0 && trialSlope == slope && Double.isFinite(bracket.width());
      if (unclear) {
        change = step * (slope + trialSlope) / 2;
      }
      // Less the decrease that is asked for, every minimum of the line meets both conditions.
      double asked = SUFFICIENT * slope;
      next = bracket.next(new Sample(step, change - step * asked, trialSlope - asked));
      if (box != null && next < step) {
        // In a narrow valley, f rises steeply once one variable has stopped and the others go on.
        breakpoint =
            Double.isNaN(breakpoint) ? box.firstBreakpoint(from.x, direction.vector()) : breakpoint;
        next = next < breakpoint && breakpoint < step ? breakpoint : next;
      }
      if ((level && unclear)
          || vanished
          || bracket.width() <= Math.max(NARROW * next, epsilon * Math.abs(from.value / slope))
          || next * space.epsilon() * space.epsilon() > 1) {
        break;
      }
    }
    if (lowest.step == 0) {
      return Result.FAILED;
    }
    place(lowest.step);
    trial.value = lowest.value;
    trial.gradientNorm = lowest.gradientNorm;
    tradeSpare();
    return Result.FOUND;
  }

  private void place(double multiple) {
    step = multiple;
    space.add(trial.x, 1, from.x, step, direction.vector());
    if (box != null) {
      box.clamp(trial.x);
    }
  }

  private void tradeSpare() {
    V gradient = trial.gradient;
    trial.gradient = spare;
    spare = gradient;
  }
}
