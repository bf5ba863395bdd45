package dev.descent.internal.solve;

/**
 * The sizes against which a change of f is judged at one point. None depends on any units.
 *
 * @param value |f|, unless most of that is a constant
 * @param relativeGradient the length of the vector of gᵢxᵢ
 * @param sensitivity about Σ Hᵢᵢxᵢ²: how much f changes when x changes by its own size
 */
record ValueScale(double value, double relativeGradient, double sensitivity) {
  /** Returns a scale at which a {@link Probe} is not lost in the rounding of x, even if f is 0. */
  double probe() {
    return Math.max(value, relativeGradient);
  }
}
