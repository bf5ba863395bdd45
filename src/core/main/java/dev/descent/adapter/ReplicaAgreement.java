package dev.descent.adapter;

import dev.descent.Tensor;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Keeps the workers' copies of a model alike: each parameter starts from worker 0's values, and is
 * frozen on all workers or on none. Every method is collective.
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

  /** Gives all workers worker 0's values of the parameters that are new on any of them. */
  void broadcastNewWeights() {
    Set<String> names = optimizer.union("broadcast", this::newNames);
    if (!names.isEmpty()) {
      List<ModelParameter> parameters =
          model.get().all().stream()
              .map(TrackedParameter::source)
              .filter(parameter -> names.contains(parameter.name()))
              .toList();
      optimizer.broadcast(usableWeights(parameters));
      parameters.forEach(parameter -> broadcast.put(parameter.name(), parameter.identity()));
    }
  }

  /**
   * Begins a step, and returns the parameters that get their state in it on any worker.
   *
   * @param bindGradients this worker's part, which returns its own such parameters
   */
  Set<String> beginStep(Supplier<Set<String>> bindGradients) {
    Set<String> joining = new HashSet<>();
    Supplier<Set<String>> anyChange =
        () -> {
          joining.addAll(bindGradients.get());
          return joining.isEmpty() && isAsCompared() ? Set.of() : Set.of("changed");
        };
    if (optimizer.union("step", anyChange).isEmpty()) {
      return Set.of(); // Most steps end here, after one exchange.
    }
    requireSameFrozen();
    broadcastNewWeights();
    return optimizer.union("step", () -> joining);
  }

  private boolean isAsCompared() {
    ModelIndex index = model.get();
    return index.equals(compared)
        && index.all().stream().allMatch(p -> p.isTrainable() != frozen.contains(p));
  }

  private void requireSameFrozen() {
    ModelIndex index = model.get();
    Set<TrackedParameter> own =
        index.all().stream().filter(p -> !p.isTrainable()).collect(Collectors.toSet());
    Set<String> anywhere =
        optimizer.union(
            "step", () -> own.stream().map(TrackedParameter::name).collect(Collectors.toSet()));
    optimizer.runOnAll(
        "step",
        () -> {
          for (TrackedParameter parameter : index.all()) {
            if (anywhere.contains(parameter.name()) && !own.contains(parameter)) {
              throw new IllegalStateException(
                  "Parameter '%s' is frozen on some workers only; freeze and thaw alike on all. No step was taken"
                      .formatted(parameter.name()));
            }
          }
        });
    compared = index;
    frozen = own;
  }

  private Set<String> newNames() {
    return model.get().all().stream()
        .map(TrackedParameter::source)
        .filter(parameter -> !parameter.identity().equals(broadcast.get(parameter.name())))
        .map(ModelParameter::name)
        .collect(Collectors.toSet());
  }

  /** A frozen weight may have a type or a layout that Descent cannot describe. */
  private static List<Tensor> usableWeights(List<ModelParameter> parameters) {
    List<Tensor> weights = new ArrayList<>();
    for (ModelParameter parameter : parameters) {
      try {
        weights.add(parameter.weight());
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
