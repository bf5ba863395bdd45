package dev.descent.adapter;

import dev.descent.DType;
import dev.descent.Optimizer;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Stages;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.adapter.TrackedParameter.Added;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.SequencedMap;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Keeps an optimizer's parameters in line with a model's: it adds each as it first trains, follows
 * it when it moves, and binds its gradient. Call it inside {@link ParameterSource#run}.
 */
final class ModelBinding {
  private static final System.Logger LOG = System.getLogger(ModelOptimizer.class.getName());

  private final ParameterSource source;
  private final List<ParameterGroup> groups;
  private final Stages stages;
  private final Optimizer optimizer;

  /** The same optimizer, if it is sharded. */
  private final @Nullable DataParallelOptimizer sharded;

  private final @Nullable ReplicaAgreement replicas;
  private final @Nullable WorkerGroup workers;
  private ModelIndex index;

  ModelBinding(
      ParameterSource source,
      List<ParameterGroup> groups,
      Stages stages,
      @Nullable WorkerGroup workers) {
    this.workers = workers;
    this.source = source;
    this.groups = List.copyOf(groups);
    this.stages = stages;
    index = new ModelIndex(source.parameters(), this.groups);
    index.checkGroups(this.groups);
    // What is trainable now is checked now, although it gets no state before it trains.
    plannedStateBytes();
    index.all().stream().filter(parameter -> !parameter.isTrainable()).forEach(this::checkFrozen);
    OptimizerSpec empty = spec(source, groups, stages, List.of());
    sharded = workers == null ? null : workers.shard(empty);
    optimizer = sharded == null ? empty.build() : sharded;
    replicas = sharded == null ? null : new ReplicaAgreement(sharded, this::index);
    try {
      broadcastNewWeights(); // Before the first forward pass.
    } catch (RuntimeException e) {
      try (optimizer) {
        throw e;
      }
    }
  }

  /** Checks the parameters that are trainable or have state, and returns what they all need. */
  static long plannedStateBytes(
      ParameterSource source,
      ModelIndex index,
      List<ParameterGroup> groups,
      Stages stages,
      @Nullable WorkerGroup workers) {
    index.all().forEach(parameter -> parameter.gradient = null);
    List<TrackedParameter> planned =
        index.all().stream().filter(p -> p.added != null || p.isTrainable()).toList();
    OptimizerSpec spec = spec(source, groups, stages, planned);
    return workers == null ? spec.stateBytes() : workers.stateBytes(spec);
  }

  Optimizer optimizer() {
    return optimizer;
  }

  @Nullable DataParallelOptimizer sharded() {
    return sharded;
  }

  /** Returns null unless the optimizer is sharded. */
  @Nullable ReplicaAgreement replicas() {
    return replicas;
  }

  long plannedStateBytes() {
    return plannedStateBytes(source, index(), groups, stages, workers);
  }

  /** Returns the model's parameters as they are now. */
  ModelIndex index() {
    List<? extends ModelParameter> listing = source.parameters();
    if (!index.isOf(listing)) {
      ModelIndex next = new ModelIndex(listing, groups);
      List<TrackedParameter> gone = new ArrayList<>();
      for (TrackedParameter old : index.all()) {
        if (old.added != null) {
          TrackedParameter successor = next.successorOf(old.added);
          if (successor == null || successor.added != null) {
            gone.add(old);
          } else {
            successor.added = old.added;
          }
        }
      }
      remove(gone);
      index = next;
    }
    return index;
  }

  /** Returns what {@link #index} last returned, without asking the model. */
  ModelIndex lastIndex() {
    return index;
  }

  void broadcastNewWeights() {
    if (replicas != null) {
      replicas.broadcastNewWeights();
    }
  }

  /** Gives every trainable parameter its state, once the workers agree on which those are. */
  void allocateState() {
    if (replicas != null) {
      replicas.compare("allocateState");
    }
    update(TrackedParameter::isTrainable);
  }

  /** Brings the optimizer up to date between steps, and gives state to the chosen parameters. */
  void update(Predicate<TrackedParameter> needsState) {
    index().all().forEach(parameter -> parameter.gradient = null);
    followMoves();
    addWhere(needsState);
  }

  /** Returns the names of the weights that have left the memory which the optimizer knows. */
  List<String> movedWeights() {
    List<String> moved = new ArrayList<>();
    for (TrackedParameter parameter : index.all()) {
      if (parameter.added != null && hasMoved(parameter.source(), parameter.added)) {
        moved.add(parameter.name());
      }
    }
    return moved;
  }

  private static boolean hasMoved(ModelParameter parameter, Added added) {
    try {
      return !parameter.weight().equals(added.weight());
    } catch (IllegalArgumentException | IllegalStateException closedOrUnusable) {
      return true;
    }
  }

  /**
   * Checks that a frozen matrix suits a rule that cares about shapes, such as Muon, so that
   * unfreezing it cannot end the run. A frozen vector passes, as a batch norm's statistics must.
   */
  private void checkFrozen(TrackedParameter parameter) {
    int group = parameter.groupOrNone();
    if (group < 0 || !groups.get(group).rule().descriptor().needsWholeTensor()) {
      return;
    }
    Tensor weight;
    try {
      weight = parameter.source().weight();
    } catch (IllegalArgumentException neverTrainable) {
      return;
    }
    if (weight.shape().length > 1 && weight.type().isFloating() && weight.type() != DType.F64) {
      var _ = spec(source, groups, stages, List.of(parameter)).stateBytes();
    }
  }

  private static OptimizerSpec spec(
      ParameterSource source,
      List<ParameterGroup> groups,
      Stages stages,
      List<TrackedParameter> parameters) {
    Map<Integer, List<Parameter>> members = new HashMap<>();
    for (TrackedParameter parameter : parameters) {
      members
          .computeIfAbsent(parameter.group(), _ -> new ArrayList<>())
          .add(parameter.describe(parameter.name()));
    }
    List<OptimizerSpec.Group> resolved = new ArrayList<>();
    for (ParameterGroup group : groups) {
      Storage storage = Objects.requireNonNullElse(group.storage(), stages.storage());
      resolved.add(
          new OptimizerSpec.Group(
              group.rule(), storage, members.getOrDefault(resolved.size(), List.of())));
    }
    return new OptimizerSpec(
        source.device(), resolved, stages.with(Stages.Builder::keepVectorsFull));
  }

  /** Points the optimizer at weights that have moved, and drops the state of replaced ones. */
  void followMoves() {
    List<TrackedParameter> moved = new ArrayList<>();
    List<TrackedParameter> replaced = new ArrayList<>();
    for (TrackedParameter parameter : index.all()) {
      Added added = parameter.added;
      if (added == null || !parameter.differsFrom(added)) {
        continue;
      }
      if (parameter.fits(added)) {
        moved.add(parameter);
      } else if (parameter.replaces(added)) {
        replaced.add(parameter);
      } else {
        throw new IllegalStateException(
            "Parameter '%s' has moved, and is now %s, but its state is for %s. Convert the model before it trains"
                .formatted(parameter.name(), parameter.source().weight(), added.weight()));
      }
    }
    remove(replaced);
    if (!moved.isEmpty()) {
      List<Parameter> described = moved.stream().map(p -> p.describe(p.name())).toList();
      unbindGradients();
      optimizer.replace(described);
      for (int i = 0; i < moved.size(); i++) {
        moved.get(i).noteAdded(described.get(i));
      }
    }
  }

  void addWhere(Predicate<TrackedParameter> needsState) {
    SequencedMap<TrackedParameter, String> joining = new LinkedHashMap<>();
    index.all().stream()
        .filter(parameter -> parameter.added == null && needsState.test(parameter))
        .sorted(Comparator.comparingInt(TrackedParameter::group))
        .forEachOrdered(parameter -> joining.put(parameter, parameter.name()));
    add(joining);
  }

  /** Adds parameters, each under the name that it maps to. */
  void add(SequencedMap<TrackedParameter, String> joining) {
    if (joining.isEmpty()) {
      return;
    }
    List<Parameter> described = new ArrayList<>();
    joining.forEach((parameter, name) -> described.add(parameter.describe(name)));
    unbindGradients();
    source.beforeAllocation();
    optimizer.add(described, parameter -> index.get(parameter.name()).group());
    described.forEach(parameter -> index.get(parameter.name()).noteAdded(parameter));
  }

  private void remove(List<TrackedParameter> parameters) {
    if (!parameters.isEmpty()) {
      List<String> names = parameters.stream().map(TrackedParameter::name).toList();
      forget(parameters);
      LOG.log(
          System.Logger.Level.WARNING,
          "Dropped the optimizer state of {0}, which the model has removed, renamed or replaced"
              + " with another shape",
          names);
    }
  }

  void forget(List<TrackedParameter> parameters) {
    if (!parameters.isEmpty()) {
      unbindGradients();
      optimizer.remove(parameters.stream().map(TrackedParameter::name).toList());
      parameters.forEach(parameter -> parameter.added = null);
    }
  }

  /** Unbinds all gradients, since the last step's may have been freed and their memory reused. */
  void unbindGradients() {
    index.all().forEach(parameter -> parameter.bound = null);
    optimizer.parameters().forEach(parameter -> optimizer.setGradient(parameter.name(), null));
  }

  @SuppressWarnings("ReferenceEquality") // Comparing the tensors would be as slow as rebinding.
  void bindGradient(TrackedParameter parameter) {
    Gradient gradient = parameter.gradient;
    if (gradient != null && gradient == parameter.bound) {
      return;
    }
    if (gradient != null && gradient.rows() != null) {
      optimizer.setGradient(parameter.name(), gradient.rows(), gradient.values());
    } else if (parameter.added != null) {
      optimizer.setGradient(parameter.name(), gradient == null ? null : gradient.values());
    }
    parameter.bound = gradient;
  }
}
