package dev.descent.benchmarks.solve;

import dev.descent.solve.Solver;
import java.util.Arrays;
import java.util.function.DoubleSupplier;

/** Times the iterations of one run, less the time that the objective takes. */
final class Stopwatch {
  /** By then a history of 10 is full. */
  private static final int WARM = 12;

  private static final int TIMED = 8;

  private final long[] ends = new long[WARM + TIMED + 1];
  private long excluded;

  Solver watch(Solver solver) {
    return solver
        .withGradientTolerance(0)
        .withMaxIterations(WARM + TIMED)
        .withCallback(
            iteration -> {
              ends[iteration.number()] = System.nanoTime() - excluded;
              return true;
            });
  }

  double exclude(DoubleSupplier objective) {
    long start = System.nanoTime();
    double value = objective.getAsDouble();
    excluded += System.nanoTime() - start;
    return value;
  }

  double excludedSeconds() {
    return excluded / 1e9;
  }

  /** Returns the median iteration in seconds. */
  double seconds() {
    if (ends[WARM + TIMED] == 0) {
      throw new IllegalStateException("The run ended before it could be timed");
    }
    double[] times = new double[TIMED];
    Arrays.setAll(times, i -> (ends[WARM + i + 1] - ends[WARM + i]) / 1e9);
    return median(times);
  }

  static double median(double[] values) {
    double[] sorted = Arrays.stream(values).sorted().toArray();
    return (sorted[(sorted.length - 1) / 2] + sorted[sorted.length / 2]) / 2;
  }
}
