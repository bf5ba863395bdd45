package dev.descent.adapter;

import dev.descent.Tensor;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Keeps the workers' copies of a model alike: all have the same names, and each parameter starts
 * from worker 0's values and is frozen on all workers or on none.
 */
final class ReplicaAgreement {
  private static final System.Logger LOG = System.getLogger(ModelOptimizer.class.getName());

  private final DataParallelOptimizer optimizer;
  private final Supplier<ModelIndex> model;

  /** By name, the identity of each parameter that has been broadcast. */
  private final Map<String, Object> broadcast = new HashMap<>();

  /** The parameters, and which of them were frozen, when the workers last compared them. */
  private @Nullable ModelIndex compared;

  private Set<TrackedParameter> frozen = Set.of();

  ReplicaAgreement(DataParallelOptimizer optimizer, Supplier<ModelIndex> model) {
    this.optimizer = optimizer;
    this.model = model;
  }

  /**
   * Gives all workers worker 0's values of the parameters that are new on any of them. They are
   * matched by name, whatever the order in which each worker lists them. Collective.
   */
  void broadcastNewWeights() {
    requireEverywhere(
        "broadcast",
        () -> names(model.get().all()),
        "is in the model on some workers only; give all the same names and ties");
    Set<String> names = optimizer.union("broadcast", this::newNames);
    if (!names.isEmpty()) {
      List<ModelParameter> parameters =
          model.get().all().stream()
              .map(TrackedParameter::source)
              .filter(parameter -> names.contains(parameter.name()))
              .toList();
      NavigableMap<String, Tensor> weights = usableWeights(parameters);
      requireEverywhere(
          "broadcast", weights::keySet, "has a usable type and layout on some workers only");
      optimizer.broadcast(List.copyOf(weights.values()));
      parameters.forEach(parameter -> broadcast.put(parameter.name(), parameter.identity()));
    }
  }

  /** Returns whether this worker's model is as it was in the last {@link #compare}. */
  boolean isAsCompared() {
    ModelIndex index = model.get();
    return index.equals(compared)
        && index.all().stream().allMatch(p -> p.isTrainable() != frozen.contains(p));
  }

  /** Throws unless all workers' models are alike, and broadcasts new weights. Collective. */
  void compare(String call) {
    broadcastNewWeights();
    ModelIndex index = model.get();
    List<TrackedParameter> own = index.all().stream().filter(p -> !p.isTrainable()).toList();
    requireEverywhere(
        call, () -> names(own), "is frozen on some workers only; freeze and thaw alike on all");
    compared = index;
    frozen = Set.copyOf(own);
  }

  /** Throws on every worker unless all give the same names. */
  private void requireEverywhere(String call, Supplier<Set<String>> names, String problem) {
    Set<String> anywhere = optimizer.union(call, names);
    Set<String> own = names.get();
    Set<String> lacking =
        optimizer.union(
            call,
            () ->
                anywhere.stream().filter(name -> !own.contains(name)).collect(Collectors.toSet()));
    if (!lacking.isEmpty()) {
      throw new IllegalStateException(
          "Parameter '%s' %s".formatted(Collections.min(lacking), problem));
    }
  }

  private static Set<String> names(List<TrackedParameter> parameters) {
    return parameters.stream().map(p -> p.source().name()).collect(Collectors.toSet());
  }

  private Set<String> newNames() {
    return model.get().all().stream()
        .map(TrackedParameter::source)
        .filter(parameter -> !parameter.identity().equals(broadcast.get(parameter.name())))
        .map(ModelParameter::name)
        .collect(Collectors.toSet());
  }

  /** A frozen weight may have a type or a layout that Descent cannot describe. */
  private static NavigableMap<String, Tensor> usableWeights(List<ModelParameter> parameters) {
    NavigableMap<String, Tensor> weights = new TreeMap<>();
    for (ModelParameter parameter : parameters) {
      try {
        weights.put(parameter.name(), parameter.weight());
      } catch (IllegalArgumentException e) {
        LOG.log(
            System.Logger.Level.WARNING,
            "Each worker keeps its own value of a frozen weight. {0}",
            e.getMessage());
      }
    }
    return weights;
  }
}
