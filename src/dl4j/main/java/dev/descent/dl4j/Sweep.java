package dev.descent.dl4j;

import dev.descent.LossScaling;
import dev.descent.Optimizer;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Tensor;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Function;

/** One optimizer over some of a network's variables, at the rates that their updaters give. */
final class Sweep {
  private final Optimizer optimizer;
  private final double scale;
  private final List<DescentUpdater> groups;

  private Sweep(Optimizer optimizer, List<DescentUpdater> groups, double scale) {
    this.optimizer = optimizer;
    this.groups = groups;
    this.scale = scale;
  }

  /** The settings of a sweep, checked, before any state exists. */
  record Draft(
      OptimizerSpec blueprint, List<DescentUpdater> groups, Map<String, Variable> variables) {
    static Draft of(
        List<Variable> variables,
        Tensor weights,
        Tensor gradients,
        Consumer<Optimizer.Builder> settings) {
      Map<DescentUpdater, List<Parameter>> groups = new LinkedHashMap<>();
      Map<String, Variable> byName = new HashMap<>();
      for (Variable variable : variables) {
        byName.put(variable.name(), variable);
        groups
            .computeIfAbsent(variable.penalties().updater(), _ -> new ArrayList<>())
            .add(variable.parameter(weights, gradients));
      }
      Optimizer.Builder builder = Optimizer.builder(weights.device());
      groups.forEach((updater, parameters) -> builder.add(updater.rule(), parameters));
      settings.accept(builder);
      OptimizerSpec blueprint = builder.spec();
      if (!blueprint.stages().lossScaling().equals(LossScaling.fixed(1))) {
        throw new IllegalArgumentException(
            "DL4J cannot scale its loss, so FusedTraining takes no lossScaling");
      }
      return new Draft(blueprint, List.copyOf(groups.keySet()), byName);
    }

    Sweep build(Function<Variable, Map<String, Tensor>> lender, Release release) {
      List<OptimizerSpec.Group> lent = new ArrayList<>();
      for (OptimizerSpec.Group group : blueprint.groups()) {
        List<Parameter> members =
            group.parameters().stream()
                .map(p -> p.withState(lender.apply(variables.get(p.name()))))
                .toList();
        lent.add(new OptimizerSpec.Group(group.rule(), group.storage(), members));
      }
      return new Sweep(
          release.add(new OptimizerSpec(blueprint.device(), lent, blueprint.stages()).build()),
          groups,
          blueprint.stages().gradientScale());
    }
  }

  Optimizer optimizer() {
    return optimizer;
  }

  void step(int batchSize, int iteration, int epoch, long stream) {
    for (int group = 0; group < groups.size(); group++) {
      optimizer.setLearningRate(group, groups.get(group).getLearningRate(iteration, epoch));
    }
    optimizer.setGradientScale(scale / batchSize);
    optimizer.step(stream);
    optimizer.synchronize();
  }
}
