package dev.descent.internal.solve;

import dev.descent.solve.Status;
import java.util.OptionalDouble;

/**
 * The tolerances that end a run. By default they compare changes of f with f, so that they depend
 * on no variable's units.
 */
final class StoppingTest<V> {
  /** The share of f that may be left before the last Newton step, which gains most of it. */
  private static final double TOLERANCE = 1e-8;

  /** How many times a quasi-Newton model may understate what is left, in ordinary problems. */
  private static final double OPTIMISM = 100;

  /** The share of min(1, |start value|) that counts as 0. */
  private static final double ZERO = 1e-14;

  private final Space<V> space;
  private final OptionalDouble gradientTolerance;
  private final Point<V> at;
  private double startValue;
  private double previousValue = Double.POSITIVE_INFINITY;

  /** About Σ Hᵢᵢxᵢ²: how much f changes when x changes by its own size. */
  private double sensitivity = Double.POSITIVE_INFINITY;

  StoppingTest(Space<V> space, OptionalDouble gradientTolerance, Point<V> at) {
    this.space = space;
    this.gradientTolerance = gradientTolerance;
    this.at = at;
  }

  void start() {
    startValue = at.value;
  }

  void moved(double fromValue) {
    previousValue = fromValue;
  }

  void setSensitivity(double measured) {
    sensitivity = measured;
  }

  /** Returns |f|, or less where it is far above what x can explain, and so mostly a constant. */
  double scale() {
    double value = Math.abs(at.value);
    double varying = Math.max(sensitivity, Math.min(value / 4, startValue - at.value));
    return Math.max(Math.min(value, varying), Math.sqrt(space.epsilon()) * value);
  }

  /** Returns the decrease of f that is too small to matter on default settings. */
  double tolerance() {
    return Math.max(TOLERANCE, Noise.MARGIN * space.epsilon()) * scale();
  }

  /** Returns whether the gradient alone ends the run. */
  boolean acceptsGradient() {
    if (gradientTolerance.isEmpty()) {
      return at.gradientNorm == 0 && (at.value == 0 || at.value == startValue);
    }
    // The length, which is known, mostly settles it without a pass over the gradient.
    double tolerance = gradientTolerance.getAsDouble();
    return at.gradientNorm <= 2 * tolerance * Math.sqrt((double) space.size())
        && space.maxAbs(at.gradient) <= tolerance;
  }

  /** Returns whether a Newton decrement ends the run. */
  boolean acceptsDecrease(double decrease) {
    return gradientTolerance.isEmpty() && decrease <= tolerance();
  }

  /** Returns whether the model's next step gains too little to matter, and the last one little. */
  boolean seemsConverged(double predicted) {
    return acceptsDecrease(predicted * OPTIMISM)
        && Math.abs(previousValue - at.value) <= Math.sqrt(tolerance()) * Math.sqrt(scale());
  }

  /**
   * Where the minimum is 0, what is left to gain is never small beside f. Then f must have all but
   * vanished beside its start, and beside 1 too, since the start may be huge.
   */
  boolean hasVanished(double predicted) {
    double zero = ZERO * Math.min(1, Math.abs(startValue));
    // While f falls fast, more digits are cheap.
    zero /= previousValue > 4 * at.value ? OPTIMISM : 1;
    return gradientTolerance.isEmpty() && Math.abs(at.value) <= zero && predicted <= zero;
  }

  /** Returns the status of a run in which only noise is left. */
  Status atPrecisionLimit() {
    return gradientTolerance.orElse(0) > 0 ? Status.TOLERANCE_TOO_TIGHT : Status.PRECISION_LIMIT;
  }
}
