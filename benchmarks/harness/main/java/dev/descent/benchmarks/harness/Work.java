package dev.descent.benchmarks.harness;

/** Something to time. */
public interface Work {
  /** Does what must come before a call of {@link #run}, and is not timed. */
  default void prepare() {}

  /** Does the work, or on CUDA queues it on the default stream. */
  void run();
}
