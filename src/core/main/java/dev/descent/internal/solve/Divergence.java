package dev.descent.internal.solve;

/** Recognizes a run in which f is negative, and falls without limit as x grows. */
final class Divergence<V> {
  /** How many times the start's size -f must have grown to, where rounding stops a run. */
  private static final double FAR = 1e3;

  private final Space<V> space;
  private final Point<V> at;
  private double startValue;
  private double startGradientNorm;
  private double startSize;

  /** The length of x over that of the start. It is needed and kept only while f is negative. */
  private double growth;

  Divergence(Space<V> space, Point<V> at) {
    this.space = space;
    this.at = at;
  }

  void start() {
    startValue = at.value;
    startGradientNorm = at.gradientNorm;
    startSize = Math.max(1, space.norm(at.x));
  }

  void moved() {
    growth = at.value < Math.min(0, startValue) ? space.norm(at.x) / startSize : 0;
  }

  /** Returns whether x has grown so much that no minimum is plausible. */
  boolean isCertain() {
    return growth * space.epsilon() * space.epsilon() > 1;
  }

  /** Returns whether a run that can find no lower point has been stopped by x's rounding alone. */
  boolean explainsStall() {
    double small = Math.sqrt(space.epsilon());
    return growth * small > 1
        && at.value < -FAR * Math.abs(startValue)
        && at.gradientNorm > small * startGradientNorm;
  }
}
