package dev.descent.adapter;

import dev.descent.Optimizer;
import dev.descent.Tensor;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.function.Supplier;

/**
 * An optimizer that steps together with those of a {@link WorkerGroup}, on the mean of their
 * gradients. Its {@code add} is collective, and gives all workers worker 0's weights.
 */
public interface DataParallelOptimizer extends Optimizer {
  @Override
  default void partialStep(long stream) {
    throw new UnsupportedOperationException(
        "partialStep cannot be sharded; shardGradients() frees a sharded run's gradients early");
  }

  /**
   * Says that a parameter's gradient is final, so that it may travel while backward goes on. It
   * does not wait, and is not collective: each worker may call it for any parameters, in any order.
   * The step has the same bits either way.
   *
   * <p>Leave the gradient's values alone until the step, or else say so: call this again after the
   * change, or call {@link #cancelReadyGradients}.
   *
   * @param stream the CUDA stream on which backward runs; ignored on the CPU
   */
  void gradientReady(String name, long stream);

  /**
   * Turns {@link #gradientReady} off, as for all micro-batches but the last, or on again. It is on
   * at first.
   */
  void setOverlap(boolean enabled);

  /**
   * Takes back every {@link #gradientReady} since the last step. Once it returns the gradients may
   * be changed or freed, and the step will send them anew.
   */
  void cancelReadyGradients();

  /** Gives every worker worker 0's values of some tensors, such as frozen weights. Collective. */
  void broadcast(List<Tensor> tensors);

  /**
   * Runs some work on every worker, and returns the union of its results. If it throws on one
   * worker, this throws on all. Collective.
   *
   * @param call the name of the call that this is part of, for messages
   */
  Set<String> union(String call, Supplier<Set<String>> work);

  /** As {@link #union}, for work with no result. */
  default void runOnAll(String call, Runnable work) {
    union(
        call,
        () -> {
          work.run();
          return Set.of();
        });
  }

  /**
   * Returns the names in a checkpoint, with one list for each call that added some. Adding them in
   * the same way gives the same shards, and so the same bits in the global norm. Collective.
   */
  List<List<String>> savedBatches(Path checkpoint);
}
