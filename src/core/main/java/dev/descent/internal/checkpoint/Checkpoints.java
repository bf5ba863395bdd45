package dev.descent.internal.checkpoint;

import dev.descent.LoadReport;
import dev.descent.Tensor;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/**
 * Saving and loading for an optimizer whose slots may be flat pieces of whole weights. In each
 * call, {@code wholeWeights} is as in {@link OptimizerMemory}. Neither call throws a pending fault.
 */
public interface Checkpoints {
  /** Saves this optimizer's pieces in one file, which records where each lies in its weight. */
  void save(
      Path file,
      boolean withWeights,
      Map<String, String> metadata,
      Map<String, Tensor> wholeWeights);

  /**
   * Loads this optimizer's pieces from the files of one checkpoint, however they split the weights.
   *
   * @param verified runs once all is verified and before anything changes; it may throw
   * @param matching whether parameters that the two sides do not share are skipped
   */
  LoadReport load(
      List<Path> files, boolean matching, Map<String, Tensor> wholeWeights, Runnable verified);
}
