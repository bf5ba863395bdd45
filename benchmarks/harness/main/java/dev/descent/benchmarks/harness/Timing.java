package dev.descent.benchmarks.harness;

import java.util.List;
import java.util.function.ToDoubleFunction;

/**
 * The time of one call. The last two components are 0 on the CPU.
 *
 * @param millis by the wall clock, until the work is complete
 * @param eventMillis between two CUDA events
 * @param hostMillis until the call returns
 */
public record Timing(double millis, double eventMillis, double hostMillis) {
  /** Returns a time by the wall clock alone. */
  public static Timing ofNanos(long nanos) {
    return new Timing(nanos / 1e6, 0, 0);
  }

  /** Returns the median of each component. */
  public static Timing median(List<Timing> timings) {
    return new Timing(
        median(timings, Timing::millis),
        median(timings, Timing::eventMillis),
        median(timings, Timing::hostMillis));
  }

  static <T> double median(List<T> items, ToDoubleFunction<T> value) {
    double[] sorted = items.stream().mapToDouble(value).sorted().toArray();
    return (sorted[(sorted.length - 1) / 2] + sorted[sorted.length / 2]) / 2;
  }
}
