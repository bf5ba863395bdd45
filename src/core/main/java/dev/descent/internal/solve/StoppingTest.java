package dev.descent.internal.solve;

import dev.descent.solve.Status;
import java.util.OptionalDouble;
import org.jspecify.annotations.Nullable;

/**
 * The tolerances that end a run. By default they compare changes of f with f, so that they depend
 * on no variable's units.
 */
final class StoppingTest<V> {
  /** A point this many times larger than the start may be running off. */
  private static final double FAR = 1e3;

  /**
   * The share of f that may be left to gain before the last Newton step, which gains most of it.
   */
  private static final double TOLERANCE = 1e-8;

  /** The share of min(1, |start value|) that counts as 0 while each step gains little. */
  private static final double SLOW_ZERO = 1e-14;

  /** The same while f shrinks a hundredfold in two steps, so that more digits are cheap. */
  private static final double FAST_ZERO = 5e-17;

  private static final double ZERO_IN_FP32 = 1e-11;

  /** How many times the tolerance the last step may have gained, for a verification to begin. */
  private static final double LAST_GAIN = 1e4;

  /** How many times its estimate a rounding error may be. */
  private static final double MARGIN = 64;

  /** Limits on the share of f that is put down to noise, once no step can lower it. */
  private static final double LEAST_NOISE = 1e-5;

  private static final double LEAST_NOISE_IN_FP32 = 1e-4;
  private static final double MOST_NOISE = 1e-3;

  private final Space<V> space;
  private final Evaluator<V> evaluator;
  private final OptionalDouble gradientTolerance;
  private final double startValue;
  private final double startGradientNorm;
  private final double startSize;
  private double earlierValue = Double.POSITIVE_INFINITY;
  private double previousValue = Double.POSITIVE_INFINITY;

  /** The length of x, which is needed and kept only while f is negative. */
  private double norm;

  /** As in {@link ValueScale}, when it was last measured. */
  private double sensitivity = Double.POSITIVE_INFINITY;

  StoppingTest(
      Space<V> space, Evaluator<V> evaluator, OptionalDouble gradientTolerance, Point<V> start) {
    this.space = space;
    this.evaluator = evaluator;
    this.gradientTolerance = gradientTolerance;
    startValue = start.value;
    startGradientNorm = start.gradientNorm;
    startSize = Math.max(1, space.norm(start.x));
  }

  void moved(double fromValue, Point<V> to) {
    earlierValue = previousValue;
    previousValue = fromValue;
    norm = to.value < Math.min(0, startValue) ? space.norm(to.x) : 0;
  }

  /** Returns why to stop at this point, if that can be told without evaluating f. */
  @Nullable Status test(Point<V> at) {
    if (norm * space.epsilon() * space.epsilon() > startSize) {
      return Status.UNBOUNDED;
    }
    boolean arrived =
        gradientTolerance.isPresent()
            ? meets(at, gradientTolerance.getAsDouble())
            : at.gradientNorm == 0 && (at.value == 0 || at.value == startValue);
    return arrived ? Status.STATIONARY : null;
  }

  /** Returns whether x is far out, and f still falls with it: for a linear f, gᵀx = f. */
  boolean isRunningOff(Point<V> at) {
    return norm > FAR * startSize && space.dot(at.gradient, at.x) < at.value / 4;
  }

  /** Returns whether only rounding has stopped a run down a valley that has no floor. */
  boolean hasRunOff(Point<V> at, ValueScale scale) {
    double small = StrictMath.pow(space.epsilon(), 0.4);
    return norm * small * small > startSize
        && at.gradientNorm > small * startGradientNorm
        && scale.relativeGradient() > -at.value / 10;
  }

  /** Returns whether the last step and the model's next one both gain too little to matter. */
  boolean seemsConverged(Point<V> at, double predictedDecrease) {
    double tolerance = tolerance() * valueScale(at);
    return gradientTolerance.isEmpty()
        && predictedDecrease <= tolerance
        && Math.abs(previousValue - at.value) <= LAST_GAIN * tolerance;
  }

  /** Returns the scale at a point, and remembers its sensitivity. */
  ValueScale scale(Point<V> at, double measuredSensitivity, double relativeGradient) {
    sensitivity = measuredSensitivity;
    return new ValueScale(valueScale(at), relativeGradient, sensitivity);
  }

  /** Returns whether a measured Newton decrement meets the default tolerance. */
  boolean accepts(double decrease, ValueScale scale) {
    return gradientTolerance.isEmpty() && decrease <= tolerance() * scale.value();
  }

  /** Returns whether a step that gains this much would not even improve x. */
  boolean isNegligible(double decrease, ValueScale scale) {
    return decrease <= space.epsilon() * scale.value();
  }

  /** Returns the largest decrease that the rounding of x and of f could hide from a line search. */
  double noise(Point<V> at, ValueScale scale) {
    double epsilon = evaluator.precision();
    double value = Math.abs(at.value);
    // Rounding each variable moves f by about ε² times the sensitivity.
    double ofX = MARGIN * epsilon * epsilon * scale.sensitivity();
    double rounding = Math.max(Evaluator.ROUNDINGS * epsilon * value, value <= ofX ? ofX : 0);
    // A value near 0 may be a difference of large terms. Then its last bits are all zero.
    double cancelled = MARGIN * Math.min(epsilon * scale.sensitivity(), lowestBit(at.value));
    // In a sum of squares, each residual is rounded at the size of the terms that make it up.
    double least = evaluator.worksInFp32() ? LEAST_NOISE_IN_FP32 : LEAST_NOISE;
    double share = Math.clamp(epsilon * Math.sqrt(scale.sensitivity() / value), least, MOST_NOISE);
    return Math.max(rounding, value == 0 ? cancelled : Math.max(cancelled, share * scale.value()));
  }

  /** Returns whether f strayed further from what its gradient predicted than rounding explains. */
  boolean contradictsGradient(Point<V> at, double mismatch, ValueScale scale) {
    double margin = evaluator.worksInFp32() ? 10 : 1;
    return mismatch > margin * Math.max(noise(at, scale), 1e-6 * Math.abs(at.value));
  }

  /** Returns what it means that no step lowers f, given the measured Newton decrement. */
  Status atStall(Point<V> at, double decrease, ValueScale scale) {
    if (!(decrease <= noise(at, scale))) {
      return Status.LINE_SEARCH_FAILED;
    }
    return gradientTolerance.orElse(0) > 0 ? Status.TOLERANCE_TOO_TIGHT : Status.PRECISION_LIMIT;
  }

  private double tolerance() {
    return Math.max(TOLERANCE, 8 * evaluator.precision());
  }

  /** Where f is far larger than any change of x can explain, it is mostly a constant. */
  private double valueScale(Point<V> at) {
    double value = Math.abs(at.value);
    double varying = Math.max(sensitivity, Math.min(value / 10, startValue - at.value));
    return Math.max(Math.min(value, varying), Math.sqrt(evaluator.precision()) * value);
  }

  /** Returns the value of the lowest bit that is set, in this value or the one before. */
  private double lowestBit(double value) {
    double nonzero = value != 0 ? value : previousValue;
    if (nonzero == 0 || !Double.isFinite(nonzero)) {
      return evaluator.precision();
    }
    int zeros = Long.numberOfTrailingZeros(Double.doubleToLongBits(nonzero) | 1L << 52);
    return Math.scalb(Math.ulp(nonzero), zeros);
  }

  private boolean meets(Point<V> at, double tolerance) {
    // The length, which is known, mostly settles it without a pass over the gradient.
    return at.gradientNorm <= 2 * tolerance * Math.sqrt((double) space.size())
        && space.maxAbs(at.gradient) <= tolerance;
  }

  /**
   * Where the minimum is 0, what is left to gain is never small beside f. Then f must have all but
   * vanished beside its start, and beside 1 too, since the start may be huge.
   */
  boolean hasVanished(Point<V> at, double predictedDecrease) {
    boolean fast = earlierValue > 100 * at.value;
    double share = evaluator.worksInFp32() ? ZERO_IN_FP32 : fast ? FAST_ZERO : SLOW_ZERO;
    double zero = share * Math.min(1, Math.abs(startValue));
    return gradientTolerance.isEmpty()
        && Math.abs(at.value) <= zero
        && predictedDecrease <= 10 * zero;
  }
}
