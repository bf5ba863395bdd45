package dev.descent.internal.solve;

import static java.util.Objects.requireNonNull;

import dev.descent.DType;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * The bounds and the L1 weights of each variable. The bounds are both given or both null.
 *
 * @param l1 null for no penalty
 */
@SuppressWarnings("ArrayRecordComponent") // It is never compared, and its arrays never change.
public record Constraints(
    double @Nullable [] lower, double @Nullable [] upper, double @Nullable [] l1) {
  public static final Constraints NONE = new Constraints(null, null, null);

  /** Checks and copies the bounds. */
  public Constraints withBounds(double[] givenLower, double[] givenUpper) {
    double[] low = requireNonNull(givenLower, "lower").clone();
    double[] high = requireNonNull(givenUpper, "upper").clone();
    if (low.length != high.length) {
      throw new IllegalArgumentException(
          "lower has %d bounds and upper has %d; each needs one for every variable"
              .formatted(low.length, high.length));
    }
    for (int i = 0; i < low.length; i++) {
      if (!(low[i] <= high[i] && low[i] <= Double.MAX_VALUE && high[i] >= -Double.MAX_VALUE)) {
        throw new IllegalArgumentException(
            "lower[%d] is %s and upper[%d] is %s; a finite number must lie between them"
                .formatted(i, low[i], i, high[i]));
      }
    }
    return new Constraints(low, high, l1);
  }

  /** Checks and copies the weights. */
  public Constraints withL1(double[] weights) {
    double[] copy = requireNonNull(weights, "weights").clone();
    for (int i = 0; i < copy.length; i++) {
      if (!(copy[i] >= 0 && Double.isFinite(copy[i]))) {
        throw new IllegalArgumentException(
            "L1 weight %d is %s; it must be finite and at least 0".formatted(i, copy[i]));
      }
    }
    return new Constraints(lower, upper, copy);
  }

  public void requireSize(long variables) {
    requireSize("withBounds", lower, variables);
    requireSize("withL1", l1, variables);
  }

  private static void requireSize(String name, double @Nullable [] values, long variables) {
    if (values != null && values.length != variables) {
      throw new IllegalArgumentException(
          "%s was given %d entries, but there are %d variables; it needs one for each"
              .formatted(name, values.length, variables));
    }
  }

  boolean isEmpty() {
    return lower == null && l1 == null;
  }

  double lower(int i) {
    return lower == null ? Double.NEGATIVE_INFINITY : lower[i];
  }

  double upper(int i) {
    return upper == null ? Double.POSITIVE_INFINITY : upper[i];
  }

  /**
   * Returns the lower and the upper bounds as numbers of the given type. They are rounded inwards,
   * except where no such number lies between them.
   */
  double[][] bounds(int size, DType type) {
    double[][] bounds = new double[2][size];
    Arrays.setAll(bounds[0], this::lower);
    Arrays.setAll(bounds[1], this::upper);
    for (int i = 0; type == DType.F32 && i < size; i++) {
      float low = (float) lower(i);
      float high = (float) upper(i);
      float innerLow = low < lower(i) ? Math.nextUp(low) : low;
      float innerHigh = high > upper(i) ? Math.nextDown(high) : high;
      bounds[0][i] = innerLow <= innerHigh ? innerLow : low;
      bounds[1][i] = innerLow <= innerHigh ? innerHigh : low;
    }
    return bounds;
  }
}
