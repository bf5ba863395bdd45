package dev.descent.adapter;

import dev.descent.Optimizer;
import dev.descent.Tensor;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.OptionalDouble;
import java.util.Set;
import java.util.function.DoubleConsumer;
import java.util.function.Predicate;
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
   * Takes a step with an adapter's own work in it, and still only one exchange among the workers
   * before it. Collective.
   *
   * @param prepare binds this worker's gradients. If it throws, the call throws on every worker. It
   *     returns a number to be summed over the workers, such as the batch size, or nothing if the
   *     workers must first agree on something else, such as a new parameter
   * @param beforeUpdate is given that sum once all have agreed to step. It may set the gradient
   *     scale, alike on all workers. If it throws, the workers lose their connections
   * @return false, on every worker and with nothing done, if any {@code prepare} returned nothing
   */
  boolean tryStep(long stream, Supplier<OptionalDouble> prepare, DoubleConsumer beforeUpdate);

  /**
   * Says that a parameter's gradient is final, so that it may travel while backward goes on. It
   * does not wait, and is not collective: each worker may call it for any parameters, in any order.
   * The step has the same bits either way.
   *
   * <p>Leave the gradient's values alone until the step, or else say so: call this again after the
   * change, or call {@link #cancelReadyGradients}. On the CPU the step also notices a change by
   * itself, from a checksum.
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

  /**
   * Adds gradients to their owners' sums ahead of the step, so that the caller can free them, as in
   * ZeRO stage 2. The step uses those sums plus the gradients that are bound then. A parameter's
   * gradient may be sent once for each micro-batch. From the first call on, {@link #gradientReady}
   * has no effect.
   *
   * <p>It waits until each other worker is in this call or in a collective one, and takes only the
   * gradients that all offer now. Offer the others again later, or bind them for the step.
   *
   * @param gradients by name. Those that are taken are read in the background: keep their memory
   *     and values until the next {@code sendGradients}, {@link #discardSentGradients}, successful
   *     step or {@code close} returns. On CUDA, then free them in the order of the stream
   * @param stream the CUDA stream on which backward runs; ignored on the CPU
   * @return the names of those that were taken
   */
  Set<String> sendGradients(Map<String, Tensor> gradients, long stream);

  /** Returns how many bytes of gradients are worth one {@link #sendGradients}. */
  long sendBytes();

  /**
   * Forgets what {@link #sendGradients} has sent of some parameters since the last step. It is not
   * collective, but every worker must make the same call.
   */
  void discardSentGradients(Predicate<String> names);

  /**
   * Waits until each other worker is in this call or in a collective one, and returns whether all
   * are in this one. They can then make a collective call, as from within a backward pass.
   *
   * @param call a name that tells this point from others
   */
  boolean tryBarrier(String call);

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
