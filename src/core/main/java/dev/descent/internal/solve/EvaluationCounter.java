package dev.descent.internal.solve;

/** Counts the calls of the user's function against their limit. */
public final class EvaluationCounter {
  /** Unwinds a line search or a difference quotient that has no evaluations left. */
  static final class Exhausted extends RuntimeException {
    private Exhausted() {
      super(null, null, false, false);
    }
  }

  private final int limit;
  private int count;
  private boolean exhausted;

  public EvaluationCounter(int limit) {
    this.limit = limit;
  }

  int count() {
    return count;
  }

  /** Returns whether a call has been refused. */
  boolean isExhausted() {
    return exhausted;
  }

  /** Counts a call that is about to be made, or throws {@link Exhausted}. */
  void increment() {
    if (count == limit) {
      exhausted = true;
      throw new Exhausted();
    }
    count++;
  }
}
