package dev.descent;

import java.util.List;
import java.util.Map;

/**
 * What {@link Optimizer#loadMatching} or {@link Optimizer#loadWeights} found. A tensor that was
 * skipped, as {@code loadMatching} skips one of another shape, is in both lists.
 *
 * @param metadata the caller's own text, as it was saved
 * @param missing the model's parameters and buffers that were not loaded, and keep their values
 * @param unused the tensors in the file that were not loaded, by their names there
 */
public record LoadReport(Map<String, String> metadata, List<String> missing, List<String> unused) {
  /** Copies the lists. */
  public LoadReport {
    missing = List.copyOf(missing);
    unused = List.copyOf(unused);
  }
}
