package dev.descent.benchmarks.harness;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;

/** Times one side of a case for one round. */
public interface Timer {
  /** Returns the median of the calls that fit in {@code seconds}, or the time of one call. */
  Timing time(double seconds);

  /** Times work by the wall clock. */
  static Timer of(Work work) {
    return ofSamples(
        () -> {
          work.prepare();
          long start = System.nanoTime();
          work.run();
          return Timing.ofNanos(System.nanoTime() - start);
        });
  }

  /** Times work that reads its own clock, as on a GPU or where a part of it must not count. */
  static Timer ofSamples(Supplier<Timing> sample) {
    return seconds -> {
      List<Timing> samples = new ArrayList<>();
      Deadline deadline = Deadline.in(seconds);
      do {
        samples.add(sample.get());
      } while (!deadline.passed());
      return Timing.median(samples);
    };
  }
}
