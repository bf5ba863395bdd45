package dev.descent.adapter;

import dev.descent.ForwardingControls;
import dev.descent.LoadOptions;
import dev.descent.LoadReport;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.SaveOptions;
import dev.descent.Stages;
import dev.descent.Tensor;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.DoubleConsumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Trains a framework's model in one fused step. Every adapter holds or extends one, so they all
 * behave alike. {@link ModelControls} has the methods that an adapter's users call, and the others
 * here are for the adapter itself.
 *
 * <p>A parameter gets its state when it first trains. One that is frozen, or that backward has not
 * reached, is left alone with its state and step count, as {@code torch.optim} leaves one whose
 * gradient is {@code None}. A tied tensor takes one step, in the group of its first name.
 *
 * <p>Any thread may call it; calls are serialized.
 */
public class ModelOptimizer implements ModelControls, ForwardingControls {
  private final ParameterSource source;
  private final ModelBinding binding;
  private final Optimizer optimizer;
  private final ModelSteps steps;
  private final ModelFiles files;
  private boolean closed;

  /**
   * Takes over a source, checks its trainable parameters, and allocates no state yet.
   *
   * @param groups numbered from 0 in this order
   * @throws IllegalArgumentException if a group takes no parameter, or a trainable parameter has no
   *     group or cannot be updated in place
   * @throws dev.descent.DeviceException if the framework does not see a test step
   */
  public ModelOptimizer(ParameterSource source, List<ParameterGroup> groups, Stages stages) {
    this(source, groups, stages, null);
  }

  /**
   * As above, and with workers it shards the state among them. That is collective, and gives all of
   * them worker 0's weights, frozen ones too. Checkpoints are then folders that all workers share.
   */
  public ModelOptimizer(
      ParameterSource source,
      List<ParameterGroup> groups,
      Stages stages,
      @Nullable WorkerGroup workers) {
    this.source = source;
    try {
      StartUpCheck.run(source.device(), source::stream, source::probe);
      binding = within(source, () -> new ModelBinding(source, groups, stages, workers));
    } catch (RuntimeException | Error e) {
      try (source) {
        throw e;
      }
    }
    optimizer = binding.optimizer();
    steps = new ModelSteps(source, stages, binding);
    files = new ModelFiles(source, binding);
  }

  /**
   * Updates each trainable parameter that has a gradient. On CUDA the step is queued on the
   * framework's stream, and waits only when a parameter first trains or has moved.
   *
   * @throws IllegalStateException if no trainable parameter has a gradient
   */
  public void step() {
    stepOnBatch(0, _ -> {});
  }

  /**
   * As {@link #step()}, for an adapter whose gradients are sums over a batch. Workers add up their
   * batch sizes in the exchange that starts every step.
   *
   * @param beforeUpdate is given the examples of all workers together, and may set the gradient
   *     scale from them
   */
  public final void stepOnBatch(double examples, DoubleConsumer beforeUpdate) {
    run(() -> steps.step(examples, beforeUpdate));
  }

  @Override
  public final <T> T forward(Call<T> call) {
    return call.on(optimizer);
  }

  @Override
  public void zeroGrad() {
    run(steps::zeroGrad);
  }

  @Override
  public float lossScale() {
    return optimizer.lossScale().toFloatArray()[0];
  }

  @Override
  public void allocateState() {
    run(binding::allocateState);
  }

  @Override
  public Map<String, Tensor> state(String name) {
    return call(
        () -> {
          TrackedParameter parameter = binding.index().get(name);
          if (parameter.added != null && parameter.differsFrom(parameter.added)) {
            binding.update(_ -> false);
          }
          return parameter.added == null ? Map.of() : optimizer.state(parameter.name());
        });
  }

  @Override
  public long stepCount(String name) {
    return call(
        () -> {
          TrackedParameter parameter = binding.index().get(name);
          return parameter.added == null ? 0 : optimizer.stepCount(parameter.name());
        });
  }

  @Override
  public void setStepCount(String name, long count) {
    run(
        () -> {
          TrackedParameter parameter = binding.index().get(name);
          if (parameter.added == null || parameter.differsFrom(parameter.added)) {
            binding.update(parameter::equals);
          }
          optimizer.setStepCount(parameter.name(), count);
        });
  }

  @Override
  public long plannedStateBytes() {
    return call(binding::plannedStateBytes);
  }

  @Override
  public void swapInAverage() {
    run(
        () -> {
          binding.update(_ -> false);
          source.beforeAllocation();
          optimizer.swapInAverage();
          source.afterWeightsChange();
        });
  }

  @Override
  public void swapOutAverage() {
    run(
        () -> {
          List<String> moved = optimizer.isAverageSwappedIn() ? binding.movedWeights() : List.of();
          if (!moved.isEmpty()) {
            throw new IllegalStateException(
                "Parameter '%s' has moved while its average was swapped in. close() puts back the other weights"
                    .formatted(moved.getFirst()));
          }
          optimizer.swapOutAverage();
          source.afterWeightsChange();
        });
  }

  @Override
  public synchronized void save(Path file, Map<String, String> metadata) {
    allocateState();
    run(() -> files.save(() -> optimizer.save(file, metadata)));
  }

  @Override
  public synchronized void saveState(Path file, Map<String, String> metadata) {
    allocateState();
    run(() -> files.save(() -> optimizer.saveState(file, metadata)));
  }

  @Override
  public Map<String, String> load(Path file) {
    return loading(() -> files.load(file, false)).metadata();
  }

  @Override
  public LoadReport loadMatching(Path file) {
    return loading(() -> files.load(file, true));
  }

  @Override
  public LoadReport loadWeights(Path path, LoadOptions options) {
    return loading(() -> files.loadWeights(path, options));
  }

  @Override
  public void saveWeights(Path folder, SaveOptions options) {
    run(() -> files.save(() -> optimizer.saveWeights(folder, options)));
  }

  /**
   * Lists the groups with their rules, and the parameters and bytes of state that each has so far.
   */
  @Override
  public String toString() {
    return optimizer.toString();
  }

  /**
   * Puts back weights that are swapped out, frees the state, closes the source, and throws any
   * fault not yet reported. A second call does nothing.
   */
  @Override
  public synchronized void close() {
    if (closed) {
      return;
    }
    closed = true;
    try (source;
        SentGradients _ = steps::freeSentGradients;
        optimizer) {
      if (optimizer.isAverageSwappedIn()) {
        source.run(
            () -> {
              var _ = binding.movedWeights(); // Closes them, so that nothing writes there.
              source.afterWeightsChange();
              optimizer.close();
            });
      }
    }
  }

  /** Returns what an optimizer's {@link #plannedStateBytes()} would be, and closes the source. */
  protected static long plannedStateBytes(
      ParameterSource source,
      List<ParameterGroup> groups,
      Stages stages,
      @Nullable WorkerGroup workers) {
    try (source) {
      return within(
          source,
          () -> {
            ModelIndex index = new ModelIndex(source.parameters(), groups);
            index.checkGroups(groups);
            return ModelBinding.plannedStateBytes(source, index, groups, stages, workers);
          });
    }
  }

  /**
   * For an adapter to call once the model has gained parameters. If the optimizer is sharded, it
   * gives all workers worker 0's values of them, and is collective. Without this call the next step
   * does that, but its gradients then come from each worker's own values.
   */
  public void broadcastNewWeights() {
    run(binding::broadcastNewWeights);
  }

  /**
   * Runs an adapter's own checks before a step. If one fails and the optimizer is sharded, the
   * other workers' {@code step} throws too. Checks that pass cost no exchange.
   */
  public final synchronized void checkBeforeStep(Runnable checks) {
    checkOpen();
    try {
      checks.run();
    } catch (RuntimeException e) {
      ifSharded(
          sharded ->
              sharded.runOnAll(
                  "step",
                  () -> {
                    throw e;
                  }));
      throw e;
    }
  }

  /**
   * Shards the gradients too, as in ZeRO stage 2. From now on {@link #gradientReady} collects them,
   * sends each full bucket to its owners, and frees it through {@link ModelParameter#takeGradient}.
   * Call that after every micro-batch's gradient. It may wait for the other workers, and its first
   * call gives every trainable parameter its state. A step takes the gradients that are left, and
   * clears them.
   *
   * @throws IllegalStateException if the optimizer is not sharded
   */
  protected final void shardGradients() {
    run(steps::shardGradients);
  }

  /**
   * Updates parameters during backward. From now on {@link #gradientReady} collects their
   * gradients, applies each full bucket with {@link Optimizer#partialStep}, and frees it through
   * {@link ModelParameter#clearGradient}. Call that at most once for a parameter in a step. {@link
   * #step} takes the gradients that are left, and clears them. Until then {@link #zeroGrad} is
   * refused, as is all that {@code partialStep} lists.
   *
   * @throws IllegalArgumentException as {@link Stages#checkAllowsPartialSteps} does
   * @throws IllegalStateException if the optimizer is sharded
   */
  protected final void stepInBackward() {
    run(steps::stepInBackward);
  }

  /**
   * For an adapter whose framework tells when a gradient is final. It serves {@link
   * #stepInBackward} and {@link #shardGradients}. Without them, a sharded optimizer calls {@link
   * DataParallelOptimizer#gradientReady}, so keep the gradient's memory until the step.
   */
  protected final void gradientReady(String name) {
    run(() -> steps.gradientReady(name));
  }

  /** Calls {@link DataParallelOptimizer#setOverlap} if the optimizer is sharded. */
  protected synchronized void setOverlap(boolean enabled) {
    ifSharded(sharded -> sharded.setOverlap(enabled));
  }

  /** Calls {@link DataParallelOptimizer#cancelReadyGradients} if the optimizer is sharded. */
  protected final synchronized void cancelReadyGradients() {
    ifSharded(DataParallelOptimizer::cancelReadyGradients);
  }

  private synchronized LoadReport loading(Supplier<LoadReport> load) {
    LoadReport report;
    try {
      report = call(load);
    } catch (NonFiniteException e) {
      afterLoad(); // The fault is from an earlier step, and the load is complete.
      throw e;
    }
    afterLoad();
    return report;
  }

  private void afterLoad() {
    run(source::afterWeightsChange);
    if (steps.abandonStep()) {
      zeroGrad();
    }
  }

  private void ifSharded(Consumer<DataParallelOptimizer> call) {
    checkOpen();
    Optional.ofNullable(binding.sharded()).ifPresent(call);
  }

  private synchronized void run(Runnable work) {
    checkOpen();
    source.run(work);
  }

  private synchronized <T> T call(Supplier<T> work) {
    checkOpen();
    return within(source, work);
  }

  /** Throws if the optimizer is closed. */
  protected final synchronized void checkOpen() {
    if (closed) {
      throw new IllegalStateException("The optimizer is closed");
    }
  }

  /** Frees the last bucket's gradients, after the optimizer has closed and so stopped reading. */
  private interface SentGradients extends AutoCloseable {
    @Override
    void close();
  }

  private static <T> T within(ParameterSource source, Supplier<T> work) {
    List<T> result = new ArrayList<>(1);
    source.run(() -> result.add(work.get()));
    return result.getFirst();
  }
}
