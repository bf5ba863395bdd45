package dev.descent.dl4j;

import static dev.descent.adapter.ModelParameter.refuse;

import dev.descent.Rule;
import dev.descent.Tensor;
import dev.descent.adapter.Gradient;
import dev.descent.adapter.ModelParameter;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.deeplearning4j.nn.api.TrainingConfig;
import org.deeplearning4j.nn.graph.vertex.impl.FrozenVertex;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.NoOp;
import org.nd4j.linalg.learning.regularization.Regularization;

/** One array of a layer, which is a range of the network's flat weights and of its gradients. */
final class Variable implements ModelParameter {
  final Network.Part part;

  /** The array's name within its layer. */
  final String key;

  final long offset;
  final long size;

  /** Whether the gradient is a sum over the batch, which that of a running mean is not. */
  final boolean summed;

  private final String name;
  private final TrainingConfig config;
  private final long[] shape;
  private final Tensor weight;
  private final List<Regularization> terms;
  private Penalties penalties = new Penalties(Rule.sgd(1), List.of());

  /** A copy of the updater as {@link #updaterChanged} last saw it, or null if there is no rule. */
  private @Nullable DescentUpdater seen;

  /** Why the variable cannot train, which is an error only while it is not frozen. */
  private @Nullable String refusal;

  // NetworkSource keeps these three up to date.
  boolean frozen;
  @Nullable Gradient gradient;
  Map<String, Tensor> state = Map.of();

  Variable(Network.Part part, String key, INDArray array, Tensor weights) {
    this.part = part;
    this.key = key;
    name = part.name() + "_" + key;
    size = array.length();
    offset =
        size == 0 ? 0 : (Nd4jMemory.address(array) - weights.address()) / weights.type().bytes();
    if (offset < 0 || offset + size > weights.size()) {
      throw refuse(name, "it is not a view of the network's weights, so an update would be lost");
    }
    shape = shapeOf(array);
    weight = within(weights);
    summed = part.layer().updaterDivideByMinibatch(key);
    config = part.layer().getConfig();
    IUpdater configured = config.getUpdaterByParam(key);
    terms = Objects.requireNonNullElse(config.getRegularizationByParam(key), List.of());
    if (part.layer() instanceof FrozenVertex) {
      refusal = "its FrozenVertex hid its updater; close the FusedTraining and attach again";
    } else if (configured instanceof NoOp) {
      penalties = new Penalties(Rule.sgd(1), terms);
    } else if (!(configured instanceof DescentUpdater updater)) {
      refusal =
          "its updater is %s; configure the network with DescentUpdater.of(rule)"
              .formatted(configured);
    } else if (!summed) {
      refusal = "its layer exempts it from division by the batch size, so it needs NoOp";
    } else {
      seen = updater.clone();
      penalties = Penalties.of(updater.rule(), terms);
      refusal = penalties.refusal();
    }
  }

  /** Returns whether backpropagation gives it a gradient, and not pretraining alone. */
  boolean takesSteps() {
    return size > 0 && !config.isPretrainParam(key);
  }

  /** Returns false if DL4J subtracts the gradient as it is, as for batch-norm statistics. */
  boolean hasRule() {
    return seen != null;
  }

  /** Returns whether it can only be frozen, as with one of DL4J's own updaters. */
  boolean isRefused() {
    return refusal != null;
  }

  Penalties penalties() {
    return penalties;
  }

  /** Returns the updater that the configuration has now, for a variable that has a rule. */
  DescentUpdater updater() {
    IUpdater configured = config.getUpdaterByParam(key);
    Rule rule = Objects.requireNonNull(seen).rule();
    if (configured instanceof DescentUpdater updater
        && (seen.isCopyOf(updater)
            || updater.rule().equals(rule.withLearningRate(updater.rule().learningRate())))) {
      return updater;
    }
    throw refuse(
        name,
        "its updater is now %s, and only the rate may change there; call setRule, or close the FusedTraining and attach again"
            .formatted(configured));
  }

  /** Returns whether the updater has had a rate or a schedule set since the last call. */
  boolean updaterChanged() {
    if (seen == null || seen.isCopyOf(config.getUpdaterByParam(key))) {
      return false;
    }
    seen = updater().clone();
    return true;
  }

  /**
   * Returns what the optimizer is to apply if the updater gets new settings.
   *
   * @throws IllegalArgumentException if DL4J would have to keep other state or do other passes
   */
  Rule fused(Rule rule) {
    Penalties next = Penalties.of(rule, terms);
    if (rule.descriptor().states().size() != updater().states().size()
        || !next.unfused().equals(penalties.unfused())) {
      throw refuse(name, rule + " needs other state or another form of weight decay than it has");
    }
    return next.rule();
  }

  /** Accepts the settings that the updater has now. */
  void acceptUpdater() {
    seen = ((DescentUpdater) config.getUpdaterByParam(key)).clone();
    penalties = Penalties.of(seen.rule(), terms);
  }

  /** Lets DL4J's own update use the updater again. */
  void noteDetached() {
    if (config.getUpdaterByParam(key) instanceof DescentUpdater updater) {
      updater.noteDetached();
    }
  }

  Tensor within(Tensor flat) {
    return flat.slice(offset, shape);
  }

  INDArray within(INDArray flat) {
    return Nd4jMemory.range(flat, offset, size);
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  public boolean isTrainable() {
    if (!frozen && refusal != null) {
      throw refuse(name, refusal);
    }
    return !frozen;
  }

  @Override
  public Tensor weight() {
    return weight;
  }

  @Override
  public @Nullable Gradient gradient() {
    return gradient;
  }

  /** Does nothing, since each backward pass overwrites all gradients. */
  @Override
  public void clearGradient() {}

  @Override
  public Map<String, Tensor> state() {
    return state;
  }

  /** A column-major [in, out] matrix is a row-major [out, in] one, which is PyTorch's layout. */
  private long[] shapeOf(INDArray array) {
    if (size == 0 || (array.rank() == 2 && array.size(0) == 1 && Nd4jMemory.isDense(array, 'c'))) {
      return new long[] {size}; // Many layers keep a vector as a matrix of one row.
    }
    if (Nd4jMemory.isDense(array, 'f')) {
      long[] reversed = new long[array.rank()];
      Arrays.setAll(reversed, axis -> array.size(array.rank() - 1 - axis));
      return reversed;
    }
    if (Nd4jMemory.isDense(array, 'c')) {
      return array.shape();
    }
    throw refuse(name, "its strides, " + Arrays.toString(array.stride()) + ", are not contiguous");
  }
}
