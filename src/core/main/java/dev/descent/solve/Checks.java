package dev.descent.solve;

/** The checks that {@link Solver} and {@link LeastSquares} share. */
final class Checks {
  static final int DEFAULT_ITERATIONS = 10_000;

  private Checks() {}

  static int maxIterations(int limit) {
    require(limit >= 0, "maxIterations", limit, "at least 0");
    return limit;
  }

  static int maxEvaluations(int limit) {
    require(limit >= 1, "maxEvaluations", limit, "at least 1");
    return limit;
  }

  static void requireVariables(long count) {
    require(count > 0, "The number of variables", count, "at least 1");
  }

  static void require(boolean holds, String name, Number value, String range) {
    if (!holds) {
      throw new IllegalArgumentException(name + " is " + value + "; it must be " + range);
    }
  }
}
