package dev.descent.internal.optimizer;

import dev.descent.Parameter;
import java.util.Map;

/**
 * What makes an optimizer one worker's part of a sharded one.
 *
 * @param workers its gradients are sums over this many workers
 * @param ranges by name, where its part of each weight lies in the whole weight
 */
public record Shards(int workers, Map<String, PieceRange> ranges) {
  /** For an optimizer that has whole weights. */
  public static final Shards NONE = new Shards(1, Map.of());

  /**
   * Where a worker's piece lies in its weight. It starts on a boundary of compact storage's blocks.
   */
  @SuppressWarnings("ArrayRecordComponent") // Never compared or changed.
  public record PieceRange(long firstElement, long... wholeShape) {}

  PieceRange rangeOf(Parameter parameter) {
    return ranges.getOrDefault(parameter.name(), new PieceRange(0, parameter.weight().shape()));
  }
}
