package dev.descent.distributed.internal.collectives;

import dev.descent.internal.memory.Span;
import java.util.List;
import java.util.function.IntPredicate;

/**
 * Moves a device's data among the workers. On CUDA each call is queued and does not wait.
 *
 * <p>Gradients travel in their own type, straight to their owner. It adds them in fp32 as ((g₀ +
 * g₁) + g₂) + …, so no bit depends on the plan or on when a round runs. The one exception is NCCL
 * between hosts that have several GPUs each, where it may add in an order of its own.
 */
public interface Collectives extends AutoCloseable {
  /** Runs a reduce-scatter from one of its rounds to the last. */
  void reduceScatter(Reduction reduction, int firstRound, long stream);

  /** Returns whether rounds may start ahead of the step, for gradients computed on a stream. */
  default boolean canOverlap(long stream) {
    return true;
  }

  /** Notes that a round's gradients are final once the work now queued on a stream has run. */
  default void markReady(int round, long stream) {}

  /**
   * Runs rounds that are marked ready, on any thread and over the background channel. Every worker
   * must run the same rounds this way, but each may do so at its own time.
   *
   * @param starts is asked before each round, until it says that one is not to start
   */
  void reduceScatterEarly(Reduction reduction, int firstRound, IntPredicate starts);

  /** Makes later work on a stream wait for the early rounds. */
  default void joinEarly(long stream) {}

  /** Gives every worker each owner's pieces. */
  void allGather(BucketPlan plan, TensorAccess tensors, long stream);

  /** As {@link #allGather}, for a plan in which worker 0 owns everything. */
  default void broadcast(BucketPlan plan, TensorAccess tensors, long stream) {
    allGather(plan, tensors, stream);
  }

  /** Replaces each F64 value with its sum over the workers. */
  void allReduce(Span values, long stream);

  /** Fills this worker's own memory with zeros. On CUDA many tensors share a launch. */
  void clear(List<Span> targets, long stream);

  /** Throws if work that was queued earlier has failed, and so has left garbage. */
  default void check() {}

  @Override
  void close();
}
