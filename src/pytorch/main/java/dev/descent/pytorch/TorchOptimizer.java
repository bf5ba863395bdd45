package dev.descent.pytorch;

import static java.util.Objects.requireNonNull;

import dev.descent.NonFiniteException;
import dev.descent.Rule;
import dev.descent.Stages;
import dev.descent.Storage;
import dev.descent.adapter.AdapterBuilder;
import dev.descent.adapter.ModelOptimizer;
import dev.descent.adapter.WorkerGroup;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiPredicate;
import org.bytedeco.pytorch.JitModule;
import org.bytedeco.pytorch.Module;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch;
import org.jspecify.annotations.Nullable;

/**
 * Trains the tensors of JavaCPP PyTorch in place, in one fused step.
 *
 * <pre>{@code
 * try (TorchOptimizer optimizer = TorchOptimizer.builder(model)
 *     .add(Rule.adamW(3e-4))
 *     .stages(stages -> stages.clipNorm(1).zeroGradients())
 *     .build()) {
 *   loss.backward();
 *   optimizer.step();
 * }
 * }</pre>
 *
 * <p>Each step looks up {@code requires_grad} and the gradients anew, so parameters may be frozen
 * and unfrozen at any time, and gradients may be reallocated.
 */
public final class TorchOptimizer extends ModelOptimizer {
  private final TorchSource source;
  private final boolean isTorchScript;

  /** The threads on which this optimizer has turned TorchScript's graph optimization off. */
  private final Set<Thread> unoptimizedThreads = new HashSet<>();

  /** Null unless something is done with the gradients during backward. */
  private final @Nullable GradientHooks hooks;

  private TorchOptimizer(
      TorchSource source, Stages stages, @Nullable WorkerGroup workers, Builder options) {
    super(source, source.groups(), stages, workers);
    this.source = source;
    isTorchScript = options.script != null;
    keepGraphsAsTheyAre();
    GradientHooks.Listener listener = null;
    if (options.stepsInBackward) {
      stepInBackward();
      listener = new FreedGradients(this::updateEarly, true);
    } else if (options.shardsGradients) {
      shardGradients();
      listener = new FreedGradients(parameter -> gradientReady(parameter.name()), false);
    } else if (workers != null && workers.worldSize() > 1) {
      listener = new OverlappedGradients(this::gradientReady, this::cancelReadyGradients);
    }
    hooks = listener == null ? null : new GradientHooks(this, source.memory(), listener);
    installHooks();
  }

  /** Starts an optimizer for a module's parameters, under their names. */
  public static Builder builder(Module module) {
    return new Builder(Modules.namedParameters(module), null).buffers(Modules.namedBuffers(module));
  }

  /**
   * Starts an optimizer for the parameters of a TorchScript module, under their names.
   *
   * <p>The optimizer turns off TorchScript's graph optimization, on the threads that build it and
   * call {@link #step}. That rewrites the graph after the first passes, which changes the rounding,
   * so a resumed run would not have the bits of an unbroken one. {@link #close} restores the
   * setting of the thread that calls it.
   */
  public static Builder builder(JitModule module) {
    return new Builder(Modules.namedParameters(module), module);
  }

  /** Starts an optimizer for leaf tensors under names of the caller's choice. */
  public static Builder builder(Map<String, Tensor> parameters) {
    return new Builder(NamedTensors.of(parameters), null);
  }

  /** Takes in the parameters and buffers that a module has gained since the optimizer was built. */
  public synchronized void add(Module module) {
    add(Modules.namedParameters(module));
    source.addBuffers(Modules.namedBuffers(module));
  }

  /**
   * Takes in more parameters, each in the first group that takes it. Those that the optimizer
   * already has are skipped. When sharded this is collective, and gives all workers worker 0's
   * values of the new ones.
   */
  public synchronized void add(Map<String, Tensor> parameters) {
    checkOpen();
    source.add(NamedTensors.of(parameters));
    installHooks();
    broadcastNewWeights();
  }

  @Override
  public synchronized void step() {
    checkOpen();
    keepGraphsAsTheyAre();
    if (hooks != null) {
      checkBeforeStep(hooks::beforeStep);
    }
    try {
      super.step();
    } catch (NonFiniteException e) {
      resetHooks(); // The step is complete.
      throw e;
    }
    resetHooks();
  }

  @Override
  public synchronized void zeroGrad() {
    super.zeroGrad();
    resetHooks();
  }

  /**
   * Says whether a sharded optimizer sends gradients during the coming backward passes, as it does
   * at first. Turn it off for all micro-batches but the last. It changes a result only in its last
   * bits, and only where NCCL adds the gradients between hosts.
   */
  @Override
  public synchronized void setOverlap(boolean enabled) {
    super.setOverlap(enabled);
  }

  @Override
  public synchronized void close() {
    if (unoptimizedThreads.remove(Thread.currentThread())) {
      torch.setGraphExecutorOptimize(true);
    }
    try (hooks) { // Last, since they hold gradients that may be in flight.
      super.close();
    }
  }

  private void updateEarly(TorchParameter parameter) {
    if (source.zeroesGradients()) {
      parameter.unshareGradient(); // Autograd may still need that memory, as after x + p.view(n).
    }
    gradientReady(parameter.name());
  }

  /** The setting belongs to the thread, and takes effect from a graph's second pass on. */
  private void keepGraphsAsTheyAre() {
    if (isTorchScript && torch.getGraphExecutorOptimize()) {
      torch.setGraphExecutorOptimize(false);
      unoptimizedThreads.add(Thread.currentThread());
    }
  }

  private void installHooks() {
    if (hooks != null) {
      hooks.install(source.parameters());
    }
  }

  private void resetHooks() {
    if (hooks != null) {
      hooks.reset();
    }
  }

  /** Sorts parameters into groups. Each goes to the first group that takes it. */
  public static final class Builder extends AdapterBuilder<Builder> {
    private final Map<String, Tensor> tensors;
    private final List<TorchSource.Group> groups = new ArrayList<>();
    private final Map<String, Tensor> buffers = new LinkedHashMap<>();
    private final @Nullable JitModule script;
    private boolean stepsInBackward;
    private boolean shardsGradients;

    private Builder(Map<String, Tensor> tensors, @Nullable JitModule script) {
      super(Stages.NONE);
      this.tensors = tensors;
      this.script = script;
    }

    /** Adds the last group, of all the parameters that are left. */
    public Builder add(Rule rule) {
      return add(new TorchSource.Group(rule, null, null, false));
    }

    /** Adds a group of the parameters whose name and tensor pass a test. */
    public Builder add(Rule rule, BiPredicate<String, Tensor> takes) {
      return add(new TorchSource.Group(rule, requireNonNull(takes, "takes"), null, false));
    }

    /** Adds a group with a storage of its own. */
    public Builder add(Rule rule, BiPredicate<String, Tensor> takes, Storage storage) {
      return add(
          new TorchSource.Group(
              rule, requireNonNull(takes, "takes"), requireNonNull(storage, "storage"), false));
    }

    /**
     * Adds a group of embedding tables with sparse gradients, as {@link
     * dev.descent.Parameter#sparse}.
     */
    public Builder addSparse(Rule rule, BiPredicate<String, Tensor> takes) {
      return add(new TorchSource.Group(rule, requireNonNull(takes, "takes"), null, true));
    }

    /** Adds a sparse group with a storage of its own. */
    public Builder addSparse(Rule rule, BiPredicate<String, Tensor> takes, Storage storage) {
      return add(
          new TorchSource.Group(
              rule, requireNonNull(takes, "takes"), requireNonNull(storage, "storage"), true));
    }

    /**
     * Names tensors that do not train, but that checkpoints and weight files should hold, such as
     * batch-norm statistics. A module's own buffers are included without this.
     */
    public Builder buffers(Map<String, Tensor> buffers) {
      this.buffers.putAll(NamedTensors.of(buffers));
      return this;
    }

    /**
     * Updates each parameter, and frees its gradient, during backward. {@link TorchOptimizer#step}
     * finishes the step, which has the bits of an ordinary one.
     *
     * <p>{@link #build} refuses {@code clipNorm}, {@code measureNorm}, {@code lossScaling}, {@link
     * #addSparse} and {@link #shard}. Between backward and {@code step}, the optimizer refuses a
     * second backward pass, {@code zeroGrad}, any save and any change of a setting. If backward
     * throws, either load a checkpoint, or call {@code step} to finish without the parameters that
     * it did not reach.
     */
    public Builder stepInBackward() {
      stepsInBackward = true;
      return this;
    }

    /**
     * Sends each gradient to the worker that owns it, and frees it, during backward, as ZeRO stage
     * 2 does. It needs {@link #shard}. All stages and gradient accumulation work as before, but the
     * gradients cannot be read or edited after backward, and a step leaves them undefined.
     */
    public Builder shardGradients() {
      shardsGradients = true;
      return this;
    }

    /**
     * Builds the optimizer on the device that holds the trainable tensors.
     *
     * @throws IllegalArgumentException for a group that takes nothing, or naming a trainable
     *     parameter that no group takes or that cannot be updated in place
     */
    public TorchOptimizer build() {
      return new TorchOptimizer(source(), stages(), workers(), this);
    }

    /**
     * Returns the bytes that the tensors which are trainable now will need, and allocates nothing.
     */
    public long stateBytes() {
      TorchSource source = source();
      return plannedStateBytes(source, source.groups(), stages(), workers());
    }

    private TorchSource source() {
      if (workers() != null && groups.stream().anyMatch(TorchSource.Group::sparse)) {
        throw new IllegalArgumentException(
            "A group of addSparse cannot be sharded; give its tables dense gradients, and use add");
      }
      if (shardsGradients && workers() == null) {
        throw new IllegalArgumentException(
            "shardGradients() needs shard(worker). On one device, use stepInBackward()");
      }
      if (stepsInBackward) {
        checkCanStepInBackward();
      }
      TorchSource source = new TorchSource(tensors, script, groups, stages().zeroesGradients());
      source.addBuffers(buffers);
      return source;
    }

    private void checkCanStepInBackward() {
      stages().checkAllowsPartialSteps("stepInBackward()");
      if (workers() != null) {
        throw new IllegalArgumentException(
            "stepInBackward() cannot be used with shard(worker); use shardGradients()");
      }
      if (groups.stream().anyMatch(TorchSource.Group::sparse)) {
        throw new IllegalArgumentException(
            "stepInBackward() cannot be used with addSparse; give the tables dense gradients");
      }
    }

    private Builder add(TorchSource.Group group) {
      requireNonNull(group.rule(), "rule");
      if (!groups.isEmpty() && groups.getLast().takes() == null) {
        throw new IllegalArgumentException(
            "Group %d takes no parameter, since add(rule) before it took all that were left"
                .formatted(groups.size()));
      }
      groups.add(group);
      return this;
    }
  }
}
