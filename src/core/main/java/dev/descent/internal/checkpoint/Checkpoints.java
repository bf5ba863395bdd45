package dev.descent.internal.checkpoint;

import dev.descent.LoadOptions;
import dev.descent.LoadReport;
import dev.descent.SaveOptions;
import dev.descent.Tensor;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * Saving and loading for an optimizer whose slots may be flat pieces of whole weights. In each
 * call, {@code wholeWeights} is as in {@link OptimizerMemory}. No call throws a pending fault.
 */
public interface Checkpoints {
  /** Runs once a load has verified its files, and before anything changes. It may throw. */
  interface Verified {
    /** Takes a description of what is about to be loaded, which workers can compare. */
    void accept(Supplier<List<String>> description);
  }

  /** Saves this optimizer's pieces in one file, which records where each lies in its weight. */
  void save(
      Path file,
      boolean withWeights,
      Map<String, String> metadata,
      Map<String, Tensor> wholeWeights);

  /**
   * Loads this optimizer's pieces from the files of one checkpoint, however they split the weights.
   *
   * @param matching whether parameters that the two sides do not share are skipped
   */
  LoadReport load(
      List<Path> files, boolean matching, Map<String, Tensor> wholeWeights, Verified verified);

  /** Loads this optimizer's pieces and the model's other tensors, and starts a new run. */
  LoadReport loadWeights(
      Path path, LoadOptions options, Map<String, Tensor> wholeWeights, Verified verified);

  /** Gives a writer the tensors that {@code saveWeights} would write to a folder. */
  void exportWeights(
      Path folder,
      SaveOptions options,
      Map<String, Tensor> wholeWeights,
      Consumer<WeightExport> writer);
}
