package dev.descent.djl;

import static java.util.Objects.requireNonNull;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import dev.descent.Device;
import dev.descent.ForwardingControls;
import dev.descent.OptimizerSpec;
import dev.descent.Rule;
import dev.descent.Stages;
import dev.descent.Storage;
import dev.descent.adapter.AdapterBuilder;
import dev.descent.adapter.ModelControls;
import dev.descent.adapter.ModelOptimizer;
import dev.descent.adapter.ParameterGroup;
import dev.descent.adapter.WorkerGroup;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * A Descent rule as a DJL optimizer, for the PyTorch engine.
 *
 * <pre>{@code
 * TrainingConfig config =
 *     new DefaultTrainingConfig(loss).optOptimizer(DescentOptimizer.of(Rule.adamW(3e-4)));
 * }</pre>
 *
 * <p>DJL passes an optimizer one tensor at a time, with no names. Groups, the global norm, loss
 * scaling, averaging and some methods need the model. A {@link DescentTrainer} or {@link #attach}
 * supplies it. The whole model is then updated in one fused step.
 *
 * <p>The settings, {@link #stateBytes} and {@link #synchronize} work without the model. The state
 * is freed when the model closes, or by {@link #close}. Any thread may call; calls are serialized.
 */
public final class DescentOptimizer extends ai.djl.training.optimizer.Optimizer
    implements ModelControls, ForwardingControls {
  /** Group 0 takes the parameters that no other does. */
  private final List<ParameterGroup> groups;

  /** Each group's rule as it has been set, until there is an optimizer of the whole model. */
  private final List<Rule> rules = new ArrayList<>();

  private final Stages stages;
  private final @Nullable WorkerGroup workers;
  private final Set<NDManager> watched = new HashSet<>();

  /** Takes the steps, and keeps the settings, until there is an optimizer of the whole model. */
  private final DropIn dropIn;

  private @Nullable DjlDevice device;
  private @Nullable Model model;
  private @Nullable ModelSource source;
  private @Nullable ModelOptimizer modelOptimizer;
  private boolean closed;

  private DescentOptimizer(
      List<ParameterGroup> groups, Stages stages, @Nullable WorkerGroup workers) {
    super(new NoOptions());
    this.workers = workers;
    this.groups = List.copyOf(groups);
    groups.forEach(group -> rules.add(group.rule()));
    this.stages = stages;
    dropIn = new DropIn(groups.getFirst().rule(), stages);
  }

  /** Returns an optimizer that applies one rule to every parameter. */
  public static DescentOptimizer of(Rule rule) {
    return builder(rule).build();
  }

  /** Starts an optimizer whose {@code rule} serves the parameters that no group takes. */
  public static Builder builder(Rule rule) {
    return new Builder(rule);
  }

  /**
   * Gives this optimizer the model, before or during training, and returns this optimizer. From
   * then on it reads the gradients from the model, and not from the arguments of {@link #update}.
   *
   * @throws IllegalStateException if it already has another model
   */
  public synchronized DescentOptimizer attach(Model model) {
    checkOpen();
    if (this.model == null) {
      closeWith(model.getNDManager(), this);
      this.model = model;
    } else if (!this.model.equals(model)) {
      throw new IllegalStateException(
          "The optimizer trains the model '" + this.model.getName() + "'; make one for each model");
    }
    if (model.getBlock() != null) {
      var _ = TorchScriptModule.prepareAll(model.getBlock()); // Before the first forward pass.
    }
    blocksChanged();
    return this;
  }

  /** Called by DJL's {@code Trainer} for each parameter. Also zeroes the weight's gradient. */
  @Override
  public synchronized void update(String parameterId, NDArray weight, NDArray grad) {
    checkStarted();
    if (model != null) {
      ModelOptimizer optimizer = modelOptimizer("update");
      requireNonNull(source).update(parameterId, weight, optimizer::step);
      return;
    }
    if (groups.size() > 1 || stages.measuresNorm() || stages.averages()) {
      throw noModel(
          groups.size() > 1
              ? "A group by name"
              : stages.averages()
                  ? "averageWeights"
                  : "The global norm of clipNorm, measureNorm and lossScaling");
    }
    if (device == null) {
      String name = DropIn.nameOf(parameterId, weight);
      device = DjlDevice.open(DjlParameter.checked(name, "weight", weight).getDevice());
    }
    NDManager manager = weight.getManager();
    if (manager.isOpen() && watched.add(manager)) {
      closeWith(manager, () -> forget(manager));
    }
    dropIn.update(parameterId, weight, grad, device);
  }

  @Override
  public synchronized <T> T forward(Call<T> call) {
    return call.on(modelOptimizer(call.name()));
  }

  /**
   * Returns a group's learning rate before the schedule.
   *
   * @param group 0 for the builder's own rule, and from 1 on for the groups as they were added
   */
  @Override
  public synchronized double learningRate(int group) {
    return rule(group).learningRate();
  }

  @Override
  public synchronized void setLearningRate(int group, double learningRate) {
    Rule old = rule(group);
    if (modelOptimizer != null) {
      modelOptimizer.setLearningRate(group, learningRate);
    } else {
      rules.set(group, old.withLearningRate(learningRate));
      dropIn.learningRate = learningRate(0);
    }
  }

  @Override
  public synchronized Rule rule(int group) {
    checkOpen();
    if (group < 0 || group >= rules.size()) {
      throw new IllegalArgumentException(
          "group is %d; it must be from 0 to %d".formatted(group, rules.size() - 1));
    }
    return modelOptimizer == null ? rules.get(group) : modelOptimizer.rule(group);
  }

  @Override
  public synchronized void setRule(int group, Rule rule) {
    checkOpen();
    if (modelOptimizer != null) {
      modelOptimizer.setRule(group, rule);
      return;
    }
    // There may be no tensor yet, so an optimizer without any checks the change.
    List<OptimizerSpec.Group> empty =
        groups.stream()
            .map(g -> new OptimizerSpec.Group(g.rule(), Storage.FULL, List.of()))
            .toList();
    try (Device cpu = Device.cpu(1)) {
      new OptimizerSpec(cpu, empty, Stages.NONE).build().setRule(group, rule);
    }
    rules.set(group, rule);
    dropIn.setRule(rules.getFirst());
  }

  @Override
  public synchronized double gradientScale() {
    checkOpen();
    return modelOptimizer == null ? dropIn.gradientScale : modelOptimizer.gradientScale();
  }

  @Override
  public synchronized void setGradientScale(double scale) {
    checkOpen();
    if (modelOptimizer != null) {
      modelOptimizer.setGradientScale(scale);
    } else {
      dropIn.gradientScale = stages.with(builder -> builder.gradientScale(scale)).gradientScale();
    }
  }

  @Override
  public synchronized void setSchedulePosition(long steps) {
    checkOpen();
    if (modelOptimizer != null) {
      modelOptimizer.setSchedulePosition(steps);
    } else {
      dropIn.setSchedulePosition(steps);
    }
  }

  @Override
  public synchronized long stateBytes() {
    checkOpen();
    return modelOptimizer == null ? dropIn.stateBytes() : modelOptimizer.stateBytes();
  }

  @Override
  public synchronized void synchronize() {
    checkOpen();
    dropIn.synchronize();
    if (modelOptimizer != null) {
      modelOptimizer.synchronize();
    }
  }

  @Override
  public synchronized void zeroGrad() {
    modelOptimizer("zeroGrad").zeroGrad();
  }

  @Override
  public synchronized long plannedStateBytes() {
    return modelOptimizer("plannedStateBytes").plannedStateBytes();
  }

  @Override
  public synchronized float lossScale() {
    return modelOptimizer("lossScale").lossScale();
  }

  @Override
  public synchronized void allocateState() {
    modelOptimizer("allocateState").allocateState();
  }

  /** Lists the groups with their rules, and the bytes of state so far. */
  @Override
  public synchronized String toString() {
    return modelOptimizer == null
        ? "DescentOptimizer: %d bytes, %s".formatted(dropIn.stateBytes(), rules)
        : modelOptimizer.toString();
  }

  /** Frees the state, and throws any fault not yet reported. A second call does nothing. */
  @Override
  public synchronized void close() {
    closed = true;
    try (DjlDevice _ = device;
        ModelOptimizer _ = modelOptimizer) {
      dropIn.close();
    }
  }

  synchronized void step() {
    checkStarted();
    modelOptimizer("step").step();
  }

  synchronized void blocksChanged() {
    if (source != null) {
      source.invalidate();
    }
    shareWeightsIfSharded();
  }

  synchronized void synchronizeIfOpen() {
    if (!closed) {
      synchronize();
    }
  }

  /**
   * The workers must have the same weights before the first forward pass, so a sharded optimizer
   * starts as soon as the arrays exist.
   */
  private void shareWeightsIfSharded() {
    Block block = workers == null || model == null ? null : model.getBlock();
    List<Parameter> all = block == null ? List.of() : block.getParameters().values();
    if (!all.isEmpty()
        && all.stream()
            .allMatch(
                p -> p.isInitialized() && (!p.requiresGradient() || p.getArray().hasGradient()))) {
      modelOptimizer("shard").broadcastNewWeights();
    }
  }

  private void checkStarted() {
    checkOpen();
    if (workers != null && modelOptimizer == null) {
      throw new IllegalStateException(
          "A sharded optimizer must share the weights before the first forward pass. Use a"
              + " DescentTrainer and initialize it, or call optimizer.attach(model) after"
              + " trainer.initialize");
    }
  }

  /** Builds the optimizer of the whole model at its first use, when the arrays exist. */
  private ModelOptimizer modelOptimizer(String call) {
    checkOpen();
    if (model == null) {
      throw noModel(call);
    }
    if (modelOptimizer == null) {
      if (device == null) {
        device = DjlDevice.open(model.getNDManager().getDevice());
      }
      source = new ModelSource(model, device);
      modelOptimizer = new ModelOptimizer(source, groups, stages, workers);
      try {
        for (int group = 0; group < rules.size(); group++) {
          modelOptimizer.setRule(group, rules.get(group));
        }
        dropIn.copyTo(modelOptimizer, source.parameters());
      } catch (RuntimeException e) {
        try (ModelOptimizer _ = modelOptimizer) {
          modelOptimizer = null; // The state is still whole in the drop-in's optimizers.
          throw e;
        }
      }
      dropIn.close();
    }
    return modelOptimizer;
  }

  /** Leaves the optimizer open, since DJL's own can go on to serve another model. */
  private synchronized void forget(NDManager closing) {
    watched.remove(closing);
    if (!dropIn.dropClosed() && model == null) {
      try (DjlDevice _ = device) {
        device = null;
      }
    }
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException("The optimizer or its model is closed");
    }
  }

  private static void closeWith(NDManager manager, AutoCloseable resource) {
    manager.attachUncappedInternal(NDManager.nextUid(), resource);
  }

  private static IllegalStateException noModel(String feature) {
    return new IllegalStateException(
        feature
            + " needs the whole model, and DJL shows an optimizer one tensor at a time."
            + " Use a DescentTrainer, or call optimizer.attach(model)");
  }

  /** DJL's own options stay at their defaults, which change nothing. */
  private static final class NoOptions extends OptimizerBuilder<NoOptions> {
    @Override
    protected NoOptions self() {
      return this;
    }
  }

  /**
   * Collects groups and stages. The global norm, loss scaling, averaging and sharding need the
   * model. A sharded optimizer starts once the model is attached and initialized.
   */
  public static final class Builder extends AdapterBuilder<Builder> {
    private final List<ParameterGroup> groups = new ArrayList<>();

    private Builder(Rule rule) {
      super(Stages.NONE.with(Stages.Builder::zeroGradients));
      groups.add(ParameterGroup.of(rule));
    }

    /**
     * Gives another rule to the parameters whose names pass a test, unless an earlier group took
     * them. Names are the keys of {@code block.getParameters()}, such as {@code 01Linear_bias}; a
     * tied parameter goes by its first. A group that takes nothing is refused. Needs the model.
     */
    public Builder group(Predicate<String> names, Rule rule) {
      groups.add(ParameterGroup.of(rule, names));
      return this;
    }

    /** Adds a {@linkplain #group(Predicate, Rule) group} with a storage of its own. */
    public Builder group(Predicate<String> names, Rule rule, Storage storage) {
      groups.add(ParameterGroup.of(rule, names).withStorage(storage));
      return this;
    }

    /** Returns the optimizer, which gives each parameter its state when it first trains. */
    public DescentOptimizer build() {
      return new DescentOptimizer(groups, stages(), workers());
    }
  }
}
