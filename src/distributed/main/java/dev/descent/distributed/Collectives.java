package dev.descent.distributed;

import dev.descent.internal.memory.Span;

/** Moves a device's data among the workers. On CUDA each call is queued and does not wait. */
interface Collectives extends AutoCloseable {
  /** Sums the workers' parcels in fp32, each into its owner's {@code sums}. */
  void reduceScatter(Cargo gradients, Span sums, long stream);

  /** Gives every worker each owner's parcels. */
  void allGather(Cargo weights, long stream);

  /** As {@link #allGather}, for a cargo that has only one owner, worker 0. */
  void broadcast(Cargo weights, long stream);

  /** Replaces each F64 value with its sum over the workers. */
  void allReduce(Span values, long stream);

  /** Throws if earlier work has failed, and so has left garbage. */
  void check();

  /** Returns the size of all the buckets. */
  long bytes();

  @Override
  void close();
}
