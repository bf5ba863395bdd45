package dev.descent.benchmarks.harness;

import java.util.List;
import java.util.stream.IntStream;

/** One side's time over another's. It is taken within each round, so that drift cancels. */
record Ratio(double median, double min, double max) {
  static Ratio of(Series numerator, Series denominator) {
    List<Double> sorted =
        IntStream.range(0, numerator.rounds().size())
            .mapToObj(
                i -> numerator.rounds().get(i).millis() / denominator.rounds().get(i).millis())
            .sorted()
            .toList();
    return new Ratio(
        Timing.median(sorted, Double::doubleValue), sorted.getFirst(), sorted.getLast());
  }
}
