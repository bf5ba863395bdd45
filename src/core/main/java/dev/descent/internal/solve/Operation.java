package dev.descent.internal.solve;

/**
 * The element-wise functions of {@link Space#map}. Each takes a scalar a and up to four elements u,
 * v, w and z, and is worked out in float64. {@code kernels/solve_dense.cu} has the same list.
 */
public enum Operation {
  /** a. */
  FILL,
  /** u. */
  COPY,
  /** u + av. */
  ADD_SCALED,
  /** uv. */
  MULTIPLY,
  /** u / v, or 0 where u is 0. v is not negative. */
  DIVIDE,
  /** a / u, or 0 where u is 0. */
  RECIPROCAL,
  /** |u|, or a where u is 0. */
  MAGNITUDE,
  /** √(u² + (av)²). */
  HYPOT,
  /** u times a number of size 0.75 to 1.25 and of either sign, hashed from the index and a. */
  RANDOM,
  /** u√(a / v), but at most 10,000u; or u where v is 0. */
  EQUILIBRATE,
  /** u, limited to the interval from v to w. */
  CLAMP,
  /** v where u is not 0, and w where it is. */
  SELECT,
  /** 1 if a variable at v with the slope au can move downhill between w and z, and 0 if not. */
  CAN_DESCEND,
  /** The slope of w|u|. Where u is 0, it is the one from -w to w that best cancels the slope v. */
  L1_SLOPE,
  /** The bound u, raised to 0 unless the {@link #L1_SLOPE} v is -w, that of the negative side. */
  ORTHANT_LOWER,
  /** The bound u, lowered to 0 unless the {@link #L1_SLOPE} v is w, that of the positive side. */
  ORTHANT_UPPER,
  /** 1 over the multiple of the step u that takes v to the bound w or z; 0 where u is 0. */
  BREAKPOINT;

  public double apply(double a, double u, double v, double w, double z, long index) {
    return switch (this) {
      case FILL -> a;
      case COPY -> u;
      case ADD_SCALED -> u + a * v;
      case MULTIPLY -> u * v;
      case DIVIDE -> u == 0 ? 0 : u / v;
      case RECIPROCAL -> u == 0 ? 0 : a / u;
      case MAGNITUDE -> u == 0 ? a : Math.abs(u);
      case HYPOT -> Math.sqrt(u * u + (a * v) * (a * v));
      case RANDOM -> u * random(index, (long) a);
      case EQUILIBRATE -> v == 0 ? u : u * Math.min(Math.sqrt(a / v), 1e4);
      case CLAMP -> clamp(u, v, w);
      case SELECT -> u != 0 ? v : w;
      case CAN_DESCEND -> isBlocked(a * u, v, w, z) ? 0 : 1;
      case L1_SLOPE -> u == 0 ? clamp(-v, -w, w) : Math.copySign(w, u);
      case ORTHANT_LOWER -> v > -w && u < 0 ? 0 : u;
      case ORTHANT_UPPER -> v < w && u > 0 ? 0 : u;
      case BREAKPOINT -> u == 0 ? 0 : u / ((u < 0 ? w : z) - v);
    };
  }

  private static double clamp(double value, double lower, double upper) {
    return value <= lower ? lower : value >= upper ? upper : value;
  }

  private static boolean isBlocked(double slope, double x, double lower, double upper) {
    return lower == upper || (x <= lower && slope > 0) || (x >= upper && slope < 0);
  }

  /** Hashes with the mixing function of SplitMix64. */
  private static double random(long index, long seed) {
    long bits = (index + (seed << 40) + 1) * 0x9e3779b97f4a7c15L;
    bits = (bits ^ (bits >>> 30)) * 0xbf58476d1ce4e5b9L;
    bits = (bits ^ (bits >>> 27)) * 0x94d049bb133111ebL;
    double size = 0.75 + (double) ((bits >>> 40) & 0xffff) * 0x1p-17;
    return bits < 0 ? -size : size;
  }
}
