package dev.descent.dl4j;

import dev.descent.Rule;
import dev.descent.RuleDescriptor;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.GradientUpdater;

/** The drop-in route for one updater block: DL4J passes a gradient, and gets back an update. */
final class BlockUpdater implements GradientUpdater<DescentUpdater> {
  private final DescentUpdater config;
  private Map<String, INDArray> state = Map.of();
  private @Nullable UpdateWriter writer;

  /**
   * A fixed buffer for gradients that move between steps or are not contiguous, as SameDiff's do.
   */
  private @Nullable INDArray staging;

  BlockUpdater(DescentUpdater config) {
    this.config = config;
  }

  @Override
  public DescentUpdater getConfig() {
    return config;
  }

  @Override
  public Map<String, INDArray> getState() {
    return new LinkedHashMap<>(state);
  }

  @Override
  public void setState(Map<String, INDArray> arrays, boolean initialize) {
    List<String> names = config.states().stream().map(RuleDescriptor.State::name).toList();
    if (!arrays.keySet().equals(Set.copyOf(names))) {
      throw new IllegalArgumentException(
          "%s keeps the state %s, not %s".formatted(config.ruleName(), names, arrays.keySet()));
    }
    if (initialize) {
      config
          .states()
          .forEach(spec -> Objects.requireNonNull(arrays.get(spec.name())).assign(spec.initial()));
    }
    state = new LinkedHashMap<>(arrays);
    dropWriter();
  }

  /** Lays the states one after another, which is how DL4J expects to find them when it regroups. */
  @Override
  public void setStateViewArray(
      @Nullable INDArray view, long[] gradientShape, char gradientOrder, boolean initialize) {
    if (view == null) {
      return;
    }
    List<RuleDescriptor.State> specs = config.states();
    Map<String, INDArray> arrays = new LinkedHashMap<>();
    for (RuleDescriptor.State spec : specs) {
      long length = view.length() / specs.size();
      arrays.put(spec.name(), Nd4jMemory.range(view, arrays.size() * length, length));
    }
    setState(arrays, initialize);
  }

  @Override
  public void applyUpdater(INDArray gradient, int iteration, int epoch) {
    refuseWhatNeedsFusing(gradient);
    double rate = config.getLearningRate(iteration, epoch);
    if (staging == null
        && Nd4jMemory.isDense(gradient, 'c')
        && (writer == null || writer.isBoundTo(gradient))) {
      write(gradient, rate, iteration);
      return;
    }
    if (staging == null) {
      dropWriter();
      try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
        staging = Nd4j.createUninitialized(DataType.FLOAT, gradient.shape(), 'c');
      }
    }
    write(staging.assign(gradient), rate, iteration);
    gradient.assign(staging);
  }

  private void write(INDArray gradient, double rate, int iteration) {
    if (writer == null) {
      if (state.size() != config.states().size()) {
        throw new IllegalStateException("The updater has not been given its state");
      }
      writer = new UpdateWriter(config.rule(), gradient, state);
    }
    writer.write(gradient, rate, iteration);
  }

  private void dropWriter() {
    if (writer != null) {
      writer.close();
      writer = null;
    }
  }

  private void refuseWhatNeedsFusing(INDArray gradient) {
    Rule rule = config.rule();
    if (FusedSolver.isAttached(gradient)) {
      throw new IllegalStateException(
          "DL4J ran its own update, as it does for pretraining or after clear(), on a network that"
              + " is attached to FusedTraining. Close the FusedTraining first");
    }
    if (config.missingStages() != null) {
      throw new IllegalStateException(
          "This configuration trains with FusedTraining and %s, but this network is not attached, as a restored one and ParallelWrapper's copies are not."
                  .formatted(config.missingStages())
              + " Call FusedTraining.attach with those stages, or attach and close it to go on without them."
              + " For several workers, use shard(worker)");
    }
    if (rule.descriptor().needsWholeTensor()) {
      throw needsFusedRoute(config.ruleName() + " works on one whole variable at a time");
    }
    if (rule.descriptor().keepsAverage()) {
      throw needsFusedRoute(config.ruleName() + " keeps an average of the weights");
    }
    if (rule.descriptor().readsWeight()) {
      throw needsFusedRoute(config.ruleName() + " reads the weights");
    }
    if (rule.weightDecay() != 0) {
      throw needsFusedRoute(config.ruleName() + " has weight decay " + rule.weightDecay());
    }
    if (gradient.dataType() == DataType.FLOAT16) {
      throw needsFusedRoute("A HALF network needs fp32 masters of its weights");
    }
  }

  private static UnsupportedOperationException needsFusedRoute(String reason) {
    return new UnsupportedOperationException(
        reason
            + ", but DL4J shows an updater only a flat run of gradients."
            + " Call FusedTraining.attach(network) before fit");
  }
}
