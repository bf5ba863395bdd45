package dev.descent.internal.solve;

import dev.descent.solve.Status;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Checks a point at which Levenberg-Marquardt can go no further, along the directions that its
 * linear model cannot vouch for: those beyond the Jacobian's rank, and those along which it
 * promises a decrease that no step achieved.
 *
 * <p>It follows the profile along each, which is the value after the other variables have been
 * fitted again by the linear model. At a minimum, both sides are alike: they rise, or they stay
 * level because a variable is redundant. Where they differ, the point lies on a plateau, or in a
 * valley that leads to infinity. Far down such a valley, only a logarithmic scale shows that.
 */
final class MinimumCheck {
  /**
   * What the check found.
   *
   * @param failure why the point is no minimum, or null
   * @param lead a point with a lower profile, from which a new descent may succeed, or null
   */
  record Finding(@Nullable Status failure, @Nullable ResidualPoint lead) {}

  private enum Side {
    RISES,
    FALLS,
    LEVEL,
    /** Level up to a bound. */
    BOUNDED,
    /** Level up to the edge of the domain. */
    UNDEFINED
  }

  private static final double EPSILON = Math.ulp(1.0);

  /** A change counts from 1 to this many times the tolerance. A step grows by no more, either. */
  private static final double RANGE = Noise.MARGIN * Noise.MARGIN;

  private final ResidualProblem problem;
  private final LinearModel model;
  private final PivotedQr qr;
  private final ResidualPoint point;
  private final double tolerance;
  private final double terms;

  /** The number of leading variables that the model shows to be at their best. */
  private final int settled;

  private final ResidualPoint probe;
  private @Nullable ResidualPoint lead;
  private double lowestProfile;
  private Side side = Side.LEVEL;
  private boolean clamped;

  /** Takes the factored model at the point, and the least change of the value that counts. */
  MinimumCheck(
      ResidualProblem problem,
      LinearModel model,
      PivotedQr qr,
      ResidualPoint point,
      double tolerance) {
    this.problem = problem;
    this.model = model;
    this.qr = qr;
    this.point = point;
    this.tolerance = tolerance;
    terms = model.terms(point);
    int positions = qr.rank();
    while (qr.decrease(positions) > tolerance) {
      positions--;
    }
    settled = positions;
    probe = problem.newPoint();
    lowestProfile = point.value - qr.decrease(settled);
  }

  /**
   * Runs the check.
   *
   * @param diverged whether the terms have grown so much that their rounding hides the slope of a
   *     valley. Then only a direction with no effect at all is harmless
   */
  Finding run(boolean diverged) {
    Status failure = null;
    for (double[] direction : directions()) {
      Side ahead = follow(direction, 1);
      Side behind = follow(direction, -1);
      if (!areAlike(ahead, behind) && !areAlike(behind, ahead)) {
        boolean edge = ahead == Side.UNDEFINED || behind == Side.UNDEFINED;
        failure = edge ? Status.LINE_SEARCH_FAILED : Status.PLATEAU;
      } else if (diverged && ahead != Side.LEVEL && behind != Side.LEVEL) {
        failure = Status.PLATEAU;
      }
    }
    for (int k = settled; failure == null && k < qr.count(); k++) {
      int[] powers = powers(k);
      if (comesFromInfinity(powers, RANGE) || comesFromInfinity(powers, 1 / RANGE)) {
        failure = Status.PLATEAU;
      }
    }
    return new Finding(failure, lead);
  }

  /**
   * Returns the direction of a position on a logarithmic scale: when its variable is multiplied by
   * t, variable j follows with t to this power. All are 0 if whole powers do not describe it.
   */
  private int[] powers(int position) {
    double[] direction = qr.direction(position, point.x[qr.variable(position)]);
    int[] powers = new int[direction.length];
    double effect = 0;
    double missed = 0;
    for (int j = 0; j < powers.length; j++) {
      powers[j] = point.x[j] == 0 ? 0 : (int) Math.rint(direction[j] / point.x[j]);
      effect += Math.abs(direction[j]) * model.columnNorm(j);
      missed += Math.abs(direction[j] - powers[j] * point.x[j]) * model.columnNorm(j);
    }
    return missed <= Math.max(effect / RANGE, Math.sqrt(tolerance))
        ? powers
        : new int[powers.length];
  }

  /**
   * Returns whether the profile does not rise when the variables are multiplied by powers of a
   * factor, but changes when they are divided by them often enough. Where variables have become
   * huge, all that depends on them lies so near 0 that straight steps pass over it.
   */
  private boolean comesFromInfinity(int[] powers, double factor) {
    if (!scale(powers, factor) || !(change(profile(), growth()) < 1)) {
      return false;
    }
    for (double t = 1 / factor; scale(powers, t) && isOnTheWayBack(); t /= factor) {
      double profile = profile();
      double change = change(profile, growth());
      if (change <= -1 && profile < lowestProfile) {
        lowestProfile = profile;
        keepProbeAsLead();
      }
      if (!(Math.abs(change) < 1)) {
        return !Double.isNaN(change);
      }
    }
    return false;
  }

  /**
   * Sets the probe to x times powers of t. Returns false if that is outside the bounds, or so large
   * that its noise would hide any change.
   */
  private boolean scale(int[] powers, double t) {
    boolean inside = true;
    for (int j = 0; j < powers.length; j++) {
      probe.x[j] = point.x[j] * Math.pow(t, powers[j]);
      inside &= probe.x[j] == problem.clamp(j, probe.x[j]);
    }
    return inside && growth() <= RANGE * RANGE;
  }

  /**
   * Returns whether the probe shrinks a variable that is not yet 0, without inflating the terms.
   */
  private boolean isOnTheWayBack() {
    boolean shrinks = false;
    for (int j = 0; j < probe.x.length; j++) {
      shrinks |= Math.abs(probe.x[j]) < Math.abs(point.x[j]) && Math.abs(probe.x[j]) > EPSILON;
    }
    return shrinks && growth() < Noise.MARGIN;
  }

  /** Returns the size of the terms at the probe, as a multiple of that at the point. */
  private double growth() {
    return model.terms(probe.x, point.value) / terms;
  }

  private static boolean areAlike(Side one, Side other) {
    return one == other
        || (one == Side.BOUNDED && other != Side.FALLS)
        || (one == Side.UNDEFINED && other == Side.LEVEL);
  }

  /** Returns steps that would each change the residuals by their terms, but for cancellation. */
  private List<double[]> directions() {
    List<double[]> directions = new ArrayList<>();
    for (int k = settled; k < qr.count(); k++) {
      // A column that is zero, or nearly so, says nothing of its variable's scale.
      double size = Math.max(1, Math.abs(point.x[qr.variable(k)]));
      double amount = terms * qr.unit(k);
      directions.add(
          qr.direction(k, amount > 0 && amount * EPSILON * EPSILON < size ? amount : size));
    }
    // At a saddle such as that of a product at (0, 0), no one variable has an effect.
    int singles = directions.size();
    for (int sign = -1; singles > 1 && sign <= 1; sign += 2) {
      double[] mixture = new double[problem.size()];
      for (int k = 0; k < singles; k++) {
        for (int j = 0; j < mixture.length; j++) {
          mixture[j] += Math.pow(sign, k) * directions.get(k)[j] / (k + 1);
        }
      }
      directions.add(mixture);
    }
    return directions;
  }

  /** Returns how the profile first changes on one side. */
  private Side follow(double[] direction, int sign) {
    side = Side.LEVEL;
    double longest = 1 / Math.cbrt(EPSILON);
    // A plateau can end abruptly, so the search narrows its bracket far more than for a difference.
    double window = 1 + 1 / (RANGE * RANGE);
    double first =
        DifferenceStep.find(
            step -> judge(profile(direction, sign * step), step),
            Math.sqrt(tolerance) / terms,
            0,
            longest,
            window);
    if (side == Side.FALLS) {
      offerLead(direction, sign * first, longest);
    }
    return side;
  }

  /**
   * Keeps the side that falls deepest. The lead is where it starts to fall, since a long straight
   * step could end on a plateau.
   */
  private void offerLead(double[] direction, double first, double longest) {
    double depth = point.value;
    for (double step = first; Math.abs(step) <= longest; step *= 2) {
      double profile = profile(direction, step);
      if (!(profile < depth)) {
        break;
      }
      depth = profile;
    }
    if (depth < lowestProfile) {
      lowestProfile = depth;
      profile(direction, first);
      keepProbeAsLead();
    }
  }

  private void keepProbeAsLead() {
    lead = lead == null ? problem.newPoint() : lead;
    lead.copy(probe);
  }

  /**
   * Returns a profile's change in tolerances. The noise grows with what a step adds to the terms.
   */
  private double change(double profile, double added) {
    return (profile - (point.value - qr.decrease(settled))) / (tolerance * (1 + added));
  }

  /** Notes what a sample shows, and returns a better step as a multiple of this one. */
  private double judge(double profile, double step) {
    double change = change(profile, step);
    boolean changed = side == Side.RISES || side == Side.FALLS;
    if (Double.isNaN(change)) {
      side = changed ? side : Side.UNDEFINED;
      return Double.NaN;
    }
    double size = Math.abs(change);
    if (size >= 1) {
      side = change < 0 ? Side.FALLS : clamped ? Side.BOUNDED : Side.RISES;
    } else if (clamped && !changed) {
      side = Side.BOUNDED;
    }
    return size >= 1 && size <= RANGE ? 1 : Math.min(Math.sqrt(Noise.MARGIN / size), RANGE);
  }

  /** Leaves the point that lies so far along a direction in the probe, and returns its profile. */
  private double profile(double[] direction, double step) {
    clamped = false;
    for (int j = 0; j < direction.length; j++) {
      double position = point.x[j] + step * direction[j];
      probe.x[j] = problem.clamp(j, position);
      clamped |= probe.x[j] != position;
    }
    return profile();
  }

  private double profile() {
    if (!Differences.isFinite(probe.x)) {
      return Double.NaN;
    }
    if (!Double.isFinite(problem.evaluate(probe))) {
      return probe.value;
    }
    double[] product = new double[problem.size()];
    for (int i = 0; i < problem.count(); i++) {
      model.addRow(i, probe.residuals[i], product);
    }
    double[] refit = new double[problem.size()];
    qr.cancel(qr.columns(), settled, product, refit);
    double sum = 0;
    for (int i = 0; i < problem.count(); i++) {
      sum += Math.pow(probe.residuals[i] + model.rowTimes(i, refit), 2);
    }
    return sum;
  }
}
