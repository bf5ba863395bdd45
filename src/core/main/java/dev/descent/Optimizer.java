package dev.descent;

import dev.descent.internal.checkpoint.Loader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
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
public interface Optimizer extends OptimizerControls {
  /** Starts an optimizer whose tensors and state live on {@code device}. */
  static Builder builder(Device device) {
    return new Builder(Objects.requireNonNull(device, "device"));
  }

  /**
   * Returns the names of the parameters in a checkpoint, in the order in which they were added.
   *
   * @throws CheckpointException if the file's header is damaged
   * @throws java.io.UncheckedIOException if the file cannot be read
   */
  static List<String> savedParameters(Path file) {
    return Loader.parameters(file);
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

  /**
   * Applies a part of the next step now: it updates each parameter whose gradient is bound, and
   * unbinds those gradients, so that the caller can free them during the backward pass. On CUDA,
   * free them in the stream's order. {@link #step} then updates any others that are bound, advances
   * the schedule, and throws the faults of all parts. The result has the bits of one whole step.
   *
   * <p>Until that {@code step}, the optimizer refuses to save, to swap in the average, to change a
   * setting or a counter, and to bind a second gradient for an updated parameter. A load abandons
   * the step, and is refused unless it restores every updated parameter. A CUDA graph must capture
   * all the parts together with their {@code step}.
   *
   * @param stream as for {@link #step(long)}
   * @throws IllegalArgumentException as {@link Stages#checkAllowsPartialSteps} does
   * @throws IllegalStateException as {@link #step(long)} does, or if a gradient is sparse
   * @throws UnsupportedOperationException if the optimizer is sharded
   */
  void partialStep(long stream);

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
   * Describes the rest of the model to the calls that save and load, in place of any earlier list.
   * Checkpoints then hold its buffers, and {@code loadWeights} and {@code saveWeights} also cover
   * its frozen parameters and tied names. A step ignores them. An adapter calls this itself.
   *
   * @throws IllegalArgumentException if a name appears twice
   */
  void setModelTensors(List<ModelTensor> tensors);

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

  /** Collects groups of parameters and the settings of the stages. */
  final class Builder extends StageSetters<Builder> {
    private record Group(Rule rule, @Nullable Storage storage, List<Parameter> parameters) {}

    private final Device device;

    private final List<Group> groups = new ArrayList<>();

    private Builder(Device device) {
      super(Stages.NONE);
      this.device = device;
    }

    /** Adds a group of parameters that share a rule. */
    public Builder add(Rule rule, List<Parameter> parameters) {
      return addGroup(rule, parameters, null);
    }

    /** Adds a group with a storage of its own. */
    public Builder add(Rule rule, List<Parameter> parameters, Storage storage) {
      return addGroup(rule, parameters, Objects.requireNonNull(storage, "storage"));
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
      if (groups.stream().allMatch(group -> group.parameters().isEmpty())) {
        throw new IllegalArgumentException("The optimizer has no parameters; add at least one");
      }
      List<OptimizerSpec.Group> resolved = new ArrayList<>();
      for (Group group : groups) {
        Storage storage = Objects.requireNonNullElse(group.storage(), stages().storage());
        resolved.add(new OptimizerSpec.Group(group.rule(), storage, group.parameters()));
      }
      return new OptimizerSpec(device, resolved, stages());
    }

    private Builder addGroup(Rule rule, List<Parameter> parameters, @Nullable Storage storage) {
      groups.add(new Group(Objects.requireNonNull(rule, "rule"), storage, List.copyOf(parameters)));
      return this;
    }
  }
}
