package dev.descent.dl4j;

import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.adapter.ModelParameter;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Objects;
import org.deeplearning4j.nn.api.Trainable;
import org.deeplearning4j.nn.conf.GradientNormalization;
import org.deeplearning4j.nn.gradient.DefaultGradient;
import org.deeplearning4j.nn.gradient.Gradient;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.regularization.Regularization;

/** What a network's update includes besides the fused step. */
final class UnfusedPasses {
  private record Penalty(
      Regularization term, Variable variable, INDArray weight, INDArray gradient) {}

  private final NetworkSource source;
  private final List<Variable> withoutRule;

  /** Subtracts the gradients of the variables without a rule: the sums, then the others. */
  private final @Nullable Optimizer subtraction;

  // ND4J's views are slow to create, so these are cached until the source's version changes.
  private final IdentityHashMap<Trainable, Gradient> normalized = new IdentityHashMap<>();
  private final List<Penalty> penalties = new ArrayList<>();
  private final List<INDArray> sums = new ArrayList<>();
  private int version = -1;

  UnfusedPasses(NetworkSource source) {
    this.source = source;
    withoutRule = source.variables.stream().filter(variable -> !variable.hasRule()).toList();
    Optimizer.Builder builder = Optimizer.builder(source.device());
    for (boolean summed : new boolean[] {true, false}) {
      builder.add(
          Rule.sgd(1),
          withoutRule.stream()
              .filter(variable -> variable.summed == summed)
              .map(variable -> new Parameter(variable.name(), variable.weight(), null))
              .toList());
    }
    subtraction = withoutRule.isEmpty() ? null : builder.build(); // It closes with the device.
    if (source.workers != null) {
      findViews(); // Throws now for what cannot be sharded.
    }
  }

  /**
   * Runs DL4J's own code for gradient normalization and for penalties such as L1, in DL4J's order.
   * Both need the mean gradient, so where there is any, this also applies the scale.
   *
   * @return the factor that the gradients still need
   */
  double beforeStep(double scale) {
    if (version != source.version()) {
      findViews();
      version = source.version();
    }
    if (normalized.isEmpty() && penalties.isEmpty()) {
      return scale;
    }
    int iteration = source.network.iteration();
    int epoch = source.network.epoch();
    if (scale != 1) {
      sums.forEach(sum -> sum.divi(1 / scale));
    }
    var updater = source.stateView.updater();
    normalized.forEach((layer, gradient) -> updater.preApply(layer, gradient, iteration));
    for (Penalty penalty : penalties) {
      Variable variable = penalty.variable();
      double rate = variable.hasRule() ? variable.updater().getLearningRate(iteration, epoch) : 1;
      penalty.term().apply(penalty.weight(), penalty.gradient(), rate, iteration, epoch);
    }
    return 1;
  }

  /** Updates the variables under {@code NoOp}, such as batch-norm statistics, as DL4J does. */
  void afterStep(double scale) {
    if (subtraction == null) {
      return;
    }
    for (Variable variable : withoutRule) {
      subtraction.setGradient(
          variable.name(),
          variable.frozen ? null : Objects.requireNonNull(variable.gradient).values());
    }
    subtraction.setLearningRate(0, scale);
    source.run(() -> subtraction.step(source.stream()));
    subtraction.synchronize();
  }

  /**
   * These passes see only one worker's gradient, so they are right only for linear or per-worker
   * operations.
   */
  private static void checkShardable(Variable variable, boolean normalizes) {
    if (normalizes) {
      throw ModelParameter.refuse(
          variable.name(),
          "its layer's gradientNormalization cannot be sharded; use clipNorm or clipValue in"
              + " stages");
    }
    if (variable.summed && !variable.hasRule()) {
      throw ModelParameter.refuse(
          variable.name(),
          "its updater is NoOp, which cannot be sharded; give it a DescentUpdater");
    }
  }

  private void findViews() {
    // isTrainable throws for a variable that has been unfrozen and cannot train.
    List<Variable> trainable = source.variables.stream().filter(Variable::isTrainable).toList();
    INDArray gradients = source.gradients();
    normalized.clear();
    penalties.clear();
    sums.clear();
    for (Variable variable : trainable) {
      Trainable layer = variable.part.layer();
      GradientNormalization kind = layer.getConfig().getGradientNormalization();
      boolean normalizes = kind != null && kind != GradientNormalization.None;
      if (source.workers != null) {
        checkShardable(variable, normalizes);
      }
      if (normalizes) {
        normalized
            .computeIfAbsent(layer, _ -> new DefaultGradient())
            .setGradientFor(variable.name(), variable.within(gradients));
      }
      for (Regularization term : variable.penalties().unfused()) {
        penalties.add(
            new Penalty(
                term, variable, variable.within(source.weights()), variable.within(gradients)));
      }
    }
    if (normalized.isEmpty() && penalties.isEmpty()) {
      return;
    }
    // Neighbours are joined, since each ND4J operation has a high fixed cost.
    List<Variable> summed =
        trainable.stream()
            .filter(v -> v.summed)
            .sorted(Comparator.comparingLong(v -> v.offset))
            .toList();
    for (int i = 0; i < summed.size(); ) {
      long start = summed.get(i).offset;
      long end = start;
      while (i < summed.size() && summed.get(i).offset == end) {
        end += summed.get(i++).size;
      }
      sums.add(Nd4jMemory.range(gradients, start, end - start));
    }
  }
}
