package dev.descent.benchmarks.adapters;

/** A model that trains with Adam through one optimizer. */
interface TrainingLoop extends AutoCloseable {
  /** Names the optimizer. */
  String name();

  /** Gives the model new gradients. */
  void backward();

  void step();

  /** Runs the forward pass, the backward pass and the step. */
  default void iterate() {
    backward();
    step();
  }

  @Override
  void close();
}
