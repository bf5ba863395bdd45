package dev.descent;

import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/**
 * The methods that every optimizer has, whether it is a plain {@link Optimizer}, a sharded one or a
 * framework's adapter: reports, settings, state, averages and checkpoints. Code that logs, adjusts
 * or saves a run can take this type and work with all of them.
 */
public interface OptimizerControls extends AutoCloseable {
  /** Returns what the latest step did. Waits for the device. */
  StepReport report();

  /**
   * Returns the norms of each parameter that the latest step updated, and so none after a skipped
   * step. Waits for the device.
   *
   * @throws IllegalStateException unless built with {@link StageSetters#measureParameters}
   */
  List<ParameterReport> parameterReports();

  /** Waits for the device, then throws if a step has met a fault that was not yet reported. */
  void synchronize();

  /** Returns the factor on the gradients that {@link #setGradientScale} or the builder has set. */
  double gradientScale();

  /**
   * Sets the factor of {@link StageSetters#gradientScale} from the next step on, as when the number
   * of micro-batches or tokens varies. Does not wait.
   */
  void setGradientScale(double scale);

  /** Returns a group's rule with its present settings. */
  Rule rule(int group);

  /**
   * Gives a group's rule new numeric settings, the learning rate among them, from the next step on.
   * The state stays as it is. Does not wait, except for a change of Muon's Newton-Schulz settings,
   * which waits and throws as {@link Optimizer#add} does.
   *
   * @throws IllegalArgumentException for another rule, another option, or settings that need state
   *     which the group was built without
   */
  void setRule(int group, Rule rule);

  /**
   * As {@link #setRule}, for one of the numbers in {@link Rule#settings}, as in {@code
   * setSetting(0, "momentum", 0.9)}. The group's other settings stay as they are.
   */
  default void setSetting(int group, String name, double value) {
    setRule(group, rule(group).withSetting(name, value));
  }

  /** Returns a group's learning rate before the schedule. Groups count from 0 as they are added. */
  double learningRate(int group);

  /** Sets a group's learning rate before the schedule, from the next step on. Does not wait. */
  void setLearningRate(int group, double learningRate);

  /**
   * Returns writable views of a parameter's state in its stored form, under names such as {@code
   * firstMoment}. They close with the optimizer.
   */
  Map<String, Tensor> state(String name);

  /** Returns how many steps a parameter has taken. Waits for the device. */
  long stepCount(String name);

  /**
   * Sets a parameter's step count, as when its state comes from another library. An average that
   * has neither started nor been filled through {@link #state} starts from the weight as it is now.
   */
  void setStepCount(String name, long count);

  /**
   * Sets the number of steps applied so far, which is the position in the schedule. 0 starts a new
   * run, so it also clears the count of skipped steps.
   */
  void setSchedulePosition(long steps);

  /** Returns the bytes of state, masters, averages and working memory that the optimizer holds. */
  long stateBytes();

  /**
   * Puts the averages in place of the weights, for evaluation. They come from {@code
   * averageWeights} if that is set, and otherwise from {@link Asgd} or {@link ScheduleFreeAdamW}. A
   * copy of the weights is held until {@link #swapOutAverage}, and {@code step} and {@code save}
   * throw meanwhile. Waits.
   */
  void swapInAverage();

  /** Puts the weights back, bit for bit. Waits for the device. */
  void swapOutAverage();

  /** Returns whether the averages are in place of the weights now. */
  boolean isAverageSwappedIn();

  /** Saves the weights and the state, as {@link #save(Path, Map)} does, with no metadata. */
  default void save(Path file) {
    save(file, Map.of());
  }

  /**
   * Waits for the device, and saves the weights, the state and the counters as a safetensors file.
   * The file is on the disk when this returns, and a failure or a kill leaves the old one whole.
   * Then throws any fault not yet reported.
   *
   * @param metadata text of the caller's own, such as the epoch, which {@link #load} returns
   * @throws java.io.UncheckedIOException if the file cannot be written
   * @throws CheckpointException if the caller has put a NaN or an infinity in a weight or the state
   * @throws IllegalStateException if the average is swapped in
   */
  void save(Path file, Map<String, String> metadata);

  /** Saves the state alone, as {@link #saveState(Path, Map)} does, with no metadata. */
  default void saveState(Path file) {
    saveState(file, Map.of());
  }

  /**
   * As {@link #save(Path, Map)}, but with a checksum in place of each weight. The caller saves the
   * weights, and puts them back before {@link #load}, which refuses any others.
   */
  void saveState(Path file, Map<String, String> metadata);

  /**
   * Waits for the device, and continues from a checkpoint. Parameters are matched by name. State,
   * counts, seed and a dynamic loss scale come from the file, as do the weights if it holds them. A
   * setting that the saved run changed between steps is restored too, if both optimizers were built
   * with the same value for it. Each setting that differs from the saved run's is logged. State
   * saved in another {@link Storage} is converted. Then throws any fault not yet reported.
   *
   * @return the metadata that was saved
   * @throws CheckpointException if the file is damaged or does not fit; nothing has changed
   * @throws java.io.UncheckedIOException if the file cannot be read
   * @throws IllegalStateException if the average is swapped in
   */
  Map<String, String> load(Path file);

  /**
   * As {@link #load}, for the parameters that have the same name and shape on both sides. Use it
   * after replacing a model's head, adding layers or freezing other parameters.
   */
  LoadReport loadMatching(Path file);

  /** As {@link #loadWeights(Path, LoadOptions)}, with {@link LoadOptions#DEFAULT}. */
  default LoadReport loadWeights(Path path) {
    return loadWeights(path, LoadOptions.DEFAULT);
  }

  /**
   * Waits for the device, loads weights by name, and starts a new run. Types are converted, and
   * fp32 values fill a 16-bit weight's master. Frozen parameters and buffers are loaded too. The
   * state, the averages, every count and the loss scale start again, and settings that an earlier
   * run has changed return to the builder's. Then throws any fault not yet reported.
   *
   * @param path a safetensors file, an index of shards, a Hugging Face folder, or a checkpoint or
   *     sharded folder of any rule
   * @throws CheckpointException if a file is damaged or does not fit; nothing has changed
   * @throws java.io.UncheckedIOException if a file cannot be read
   * @throws IllegalStateException if the average is swapped in
   */
  LoadReport loadWeights(Path path, LoadOptions options);

  /** As {@link #saveWeights(Path, SaveOptions)}, with {@link SaveOptions#DEFAULT}. */
  default void saveWeights(Path folder) {
    saveWeights(folder, SaveOptions.DEFAULT);
  }

  /**
   * Waits for the device, and saves the weights and buffers as Hugging Face's transformers does: as
   * {@code model.safetensors}, or as shards with an index. A tied tensor is written once. The
   * folder is made if it is missing, and its other files stay. A failure or a kill leaves the old
   * weights whole. Then throws any fault not yet reported.
   *
   * @throws CheckpointException if a value is not finite or is too large for the chosen type, or if
   *     the folder is in Hugging Face's cache
   * @throws java.io.UncheckedIOException if a file cannot be written
   * @throws IllegalStateException if the average is swapped in, or is asked for and there is none
   */
  void saveWeights(Path folder, SaveOptions options);

  /**
   * Waits for the device, puts back weights that are swapped out, frees the state, and throws any
   * fault not yet reported. The caller's tensors stay open. A second call does nothing.
   */
  @Override
  void close();
}
