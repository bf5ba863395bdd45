package dev.descent;

import java.util.List;
import java.util.Map;

/**
 * What {@link Optimizer#loadMatching} found. A parameter of another shape is in both lists.
 *
 * @param metadata the caller's own text, as it was saved
 * @param missing the parameters that were not loaded, and keep their weights and state
 * @param unused the parameters in the file that were not loaded
 */
public record LoadReport(Map<String, String> metadata, List<String> missing, List<String> unused) {
  /** Copies the lists. */
  public LoadReport {
    missing = List.copyOf(missing);
    unused = List.copyOf(unused);
  }
}
