package dev.descent.benchmarks.solve;

import java.util.function.DoubleSupplier;

/** A clock that stands still inside the objective, so that only the solver's own work counts. */
final class SolverClock {
  private long excluded;

  long nanos() {
    return System.nanoTime() - excluded;
  }

  double exclude(DoubleSupplier objective) {
    long start = System.nanoTime();
    double value = objective.getAsDouble();
    excluded += System.nanoTime() - start;
    return value;
  }
}
