package dev.descent.distributed.internal.sharding;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SequencedMap;

/**
 * The calls of {@code gradientReady} since the last step. A loop that accumulates micro-batches
 * makes several for each parameter, and the last step's count tells which of them is the final one.
 */
final class ReadyCalls {
  /** By parameter, in the order of each one's latest call. */
  private SequencedMap<Integer, Integer> counts = new LinkedHashMap<>();

  private Map<Integer, Integer> lastCounts = Map.of();

  /** Counts a call, and returns whether it is expected to be the parameter's last in this step. */
  boolean count(int parameter) {
    int count = counts.getOrDefault(parameter, 0) + 1;
    counts.putLast(parameter, count);
    return count == lastCounts.getOrDefault(parameter, 1);
  }

  /** Returns the parameters in the order in which their gradients became final. */
  List<Integer> order() {
    return List.copyOf(counts.keySet());
  }

  void endStep() {
    lastCounts = counts;
    counts = new LinkedHashMap<>();
  }
}
