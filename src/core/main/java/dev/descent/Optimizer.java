package dev.descent;

import dev.descent.internal.settings.Records;
import dev.descent.internal.settings.Require;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.ToIntFunction;
import org.jspecify.annotations.Nullable;

/**
 * Updates weights in place from their gradients, and owns the state that this needs.
 *
 * <p>A step runs these stages, fused into one pass over memory (two when it needs the global norm):
 * unscale, check for finite values, clip by value, clip by norm, maximize, decay, rule, average,
 * zero the gradient.
 *
 * <p>No NaN or infinity ever reaches a weight or the state. When the norm is measured, such a step
 * is skipped whole, and {@link #report} says so. Otherwise the affected elements stay as they were
 * and a {@link NonFiniteException} names their parameters. CUDA steps are asynchronous, so there a
 * later call throws it: at the latest, the next one that waits for the device. That call completes
 * its own work before it throws.
 *
 * <p>Any thread may call an optimizer; calls are serialized.
 */
public interface Optimizer extends AutoCloseable {
  /** Starts an optimizer whose tensors and state live on {@code device}. */
  static Builder builder(Device device) {
    return new Builder(Objects.requireNonNull(device, "device"), Stages.NONE);
  }

  /**
   * Returns the names of the parameters in a checkpoint, in the order in which they were added.
   *
   * @throws CheckpointException if the file's header is damaged
   * @throws java.io.UncheckedIOException if the file cannot be read
   */
  static List<String> savedParameters(Path file) {
    return Provider.get().savedParameters(file);
  }

  /** Takes one step. On CUDA it is queued on the legacy default stream. */
  default void step() {
    step(0);
  }

  /**
   * Takes one step. On CUDA it is queued on the caller's stream, which may be capturing a graph,
   * and does not wait. A caller who changes streams must order the new one after the old.
   *
   * @param stream a {@code CUstream} or {@code cudaStream_t}; ignored on the CPU
   * @throws NonFiniteException if some elements could not be updated, or after 50 skips in a row
   * @throws IllegalStateException if a tensor is closed or freed, or the average is swapped in
   */
  void step(long stream);

  /** Returns what the latest step did. Waits for the device. */
  StepReport report();

  /**
   * Returns the norms of each parameter that the latest step updated, and so none after a skipped
   * step. Waits for the device.
   *
   * @throws IllegalStateException unless built with {@link Builder#measureParameters}
   */
  List<ParameterReport> parameterReports();

  /** Waits for the device, then throws if a step has met a fault that was not yet reported. */
  void synchronize();

  /**
   * Binds a parameter's gradient for the coming steps, without waiting.
   *
   * @param gradient null to leave the parameter, its state and its step count alone
   */
  void setGradient(String name, @Nullable Tensor gradient);

  /** Binds the gradient of a {@link Parameter#sparse} parameter for the coming steps. */
  void setGradient(String name, Tensor rows, Tensor values);

  /**
   * Adds parameters to a group in the middle of a run. They start with new state and a step count
   * of 0, and the state of the others is neither moved nor copied. Waits for the device.
   *
   * @throws IllegalArgumentException for the reasons of {@link Builder#build}; nothing has changed
   * @throws OutOfDeviceMemoryException if the state does not fit; nothing has changed
   * @throws IllegalStateException if the average is swapped in, or a CUDA graph has captured a step
   */
  default void add(int group, List<Parameter> parameters) {
    add(parameters, _ -> group);
  }

  /** As {@link #add(int, List)}, for parameters of several groups at once. */
  void add(List<Parameter> parameters, ToIntFunction<Parameter> groupOf);

  /**
   * Puts each parameter in place of the one with its name, as after a framework has moved a weight.
   * The weight's type and shape must be the same. The step count stays, and so does all state that
   * {@link Parameter#state} does not name. Waits for the device, and throws as {@link #add} does.
   */
  void replace(List<Parameter> parameters);

  /**
   * Stops training some parameters, and forgets their state. Parameters that were added together
   * share their state's memory, which is freed with the last of them. Waits for the device, and
   * throws as {@link #add} does.
   */
  void remove(List<String> names);

  /**
   * Sets the factor of {@link Builder#gradientScale} from the next step on, as when the number of
   * micro-batches or tokens varies. Does not wait.
   */
  void setGradientScale(double scale);

  /** Returns the factor that {@link #setGradientScale} or the builder has set. */
  double gradientScale();

  /** Returns a group's rule with its present settings. */
  Rule rule(int group);

  /**
   * Gives a group's rule new numeric settings, the learning rate among them, from the next step on.
   * The state stays as it is. Does not wait, except for a change of Muon's Newton-Schulz settings,
   * which waits and throws as {@link #add} does.
   *
   * @throws IllegalArgumentException for another rule, another option, or settings that need state
   *     which the group was built without
   */
  void setRule(int group, Rule rule);

  /** Returns a group's learning rate before the schedule. Groups count from 0 as they are added. */
  double learningRate(int group);

  /** Sets a group's learning rate before the schedule, from the next step on. Does not wait. */
  void setLearningRate(int group, double learningRate);

  /**
   * Queues changed rates, rule settings and the gradient scale on a CUDA stream, as a step does for
   * itself. Call it after you set one of them, before you capture or replay a graph.
   */
  void publishLearningRates(long stream);

  /**
   * Returns the factor for the next loss as an F32 scalar on the device, where a model can read it
   * without a wait. It is 1 without loss scaling.
   */
  Tensor lossScale();

  /** Returns the parameters in the order added, each with its present gradient. */
  List<Parameter> parameters();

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

  /**
   * Waits for the device, puts back weights that are swapped out, frees the state, and throws any
   * fault not yet reported. The caller's tensors stay open. A second call does nothing.
   */
  @Override
  void close();

  /** Collects groups of parameters and the settings of the stages. Every stage is off at first. */
  final class Builder {
    private record Group(Rule rule, @Nullable Storage storage, List<Parameter> parameters) {}

    /** Null in a builder that only collects the stages, as {@link Stages#with} makes. */
    private final @Nullable Device device;

    private final List<Group> groups = new ArrayList<>();
    private Stages stages;

    Builder(@Nullable Device device, Stages stages) {
      this.device = device;
      this.stages = stages;
    }

    /** Adds a group of parameters that share a rule. */
    public Builder add(Rule rule, List<Parameter> parameters) {
      return addGroup(rule, parameters, null);
    }

    /** Adds a group with a storage of its own. */
    public Builder add(Rule rule, List<Parameter> parameters, Storage storage) {
      return addGroup(rule, parameters, Objects.requireNonNull(storage, "storage"));
    }

    /** Sets the storage of the groups that name none. */
    public Builder storage(Storage storage) {
      return set("storage", storage);
    }

    /**
     * Keeps at most {@code deviceBytes} of the state on the GPU, and the rest in pinned host
     * memory, which each step reads and writes in place. No result changes, and on the CPU nothing
     * does. Working memory, such as Muon's, counts first and always stays on the GPU.
     */
    public Builder offload(long deviceBytes) {
      return set("offloadAbove", deviceBytes);
    }

    /** Sets the seed of stochastic rounding. */
    public Builder seed(long seed) {
      return set("seed", seed);
    }

    /** Multiplies each gradient first, such as by 1 / n for the sum of n micro-batches. */
    public Builder gradientScale(double scale) {
      return set("gradientScale", scale);
    }

    /** Divides each gradient by a loss scale, and {@linkplain #measureNorm measures the norm}. */
    public Builder lossScaling(LossScaling lossScaling) {
      return set("lossScaling", lossScaling).measureNorm();
    }

    /** Limits each element of each gradient to ±{@code limit}. */
    public Builder clipValue(double limit) {
      Require.positive("clipValue", limit);
      return set("clipValue", limit);
    }

    /**
     * Multiplies all gradients by min(1, {@code maxNorm} / (norm + 1e-6)), and so {@linkplain
     * #measureNorm measures the norm}.
     */
    public Builder clipNorm(double maxNorm) {
      Require.positive("clipNorm", maxNorm);
      return set("clipNorm", maxNorm);
    }

    /**
     * Takes the global norm of the gradients before each step, at the cost of reading them twice.
     * The report then has the norm, and a step with a gradient that is not finite is skipped whole.
     */
    public Builder measureNorm() {
      return set("measuresNorm", true);
    }

    /** {@linkplain #measureNorm Measures the norm}, and lets a hook sum it over several ranks. */
    public Builder reduceNorm(NormReducer reducer) {
      return set("normReducer", Objects.requireNonNull(reducer, "reducer"));
    }

    /** Multiplies every group's learning rate by a schedule. */
    public Builder schedule(Schedule schedule) {
      return set("schedule", schedule);
    }

    /** Sets the gradients to zero in each step, skipped or not. */
    public Builder zeroGradients() {
      return set("zeroesGradients", true);
    }

    /**
     * Keeps an fp32 average of each weight: after each step, average += (1 − {@code decay}) ×
     * (weight − average). It starts from the weight that the first step finds.
     */
    public Builder averageWeights(double decay) {
      Require.belowOne("decay", decay);
      return set("averageDecay", decay).set("debiasesAverage", false);
    }

    /**
     * As {@link #averageWeights}, but the starting weight has no share in the average. A
     * parameter's step t moves it by (1 − {@code decay}) / (1 − {@code decay}ᵗ) of the way.
     */
    public Builder averageWeightsDebiased(double decay) {
      return averageWeights(decay).set("debiasesAverage", true);
    }

    /**
     * Makes the update also sum each parameter's squared gradient, weight and change, for {@link
     * Optimizer#parameterReports}. Sparse parameters are refused.
     */
    public Builder measureParameters() {
      return set("measuresParameters", true);
    }

    /**
     * Validates the configuration and allocates the state.
     *
     * @throws IllegalArgumentException if names repeat, memory overlaps, or settings conflict
     * @throws OutOfDeviceMemoryException if the state does not fit
     */
    public Optimizer build() {
      return spec().build();
    }

    /**
     * Returns what {@link Optimizer#stateBytes} would be after {@link #build}, and allocates
     * nothing.
     */
    public long stateBytes() {
      return spec().stateBytes();
    }

    /** Returns what this builder has collected, which must include a parameter. */
    public OptimizerSpec spec() {
      Device device = device();
      if (groups.stream().allMatch(group -> group.parameters().isEmpty())) {
        throw new IllegalArgumentException("The optimizer has no parameters; add at least one");
      }
      List<OptimizerSpec.Group> resolved = new ArrayList<>();
      for (Group group : groups) {
        Storage storage = Objects.requireNonNullElse(group.storage(), stages.storage());
        resolved.add(new OptimizerSpec.Group(group.rule(), storage, group.parameters()));
      }
      return new OptimizerSpec(device, resolved, stages);
    }

    Stages stages() {
      return stages;
    }

    private Builder addGroup(Rule rule, List<Parameter> parameters, @Nullable Storage storage) {
      device();
      groups.add(new Group(Objects.requireNonNull(rule, "rule"), storage, List.copyOf(parameters)));
      return this;
    }

    private Builder set(String setting, Object value) {
      stages = Records.with(stages, setting, value);
      return this;
    }

    private Device device() {
      if (device == null) {
        throw new IllegalStateException(
            "The builder that 'stages' receives only takes settings, such as clipNorm. It cannot"
                + " add parameters, or build or shard an optimizer");
      }
      return device;
    }
  }
}
