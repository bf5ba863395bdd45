package dev.descent.adapter;

import dev.descent.Device;
import dev.descent.Tensor;
import java.util.List;
import java.util.function.Consumer;

/** The framework-specific part of an adapter: a model's parameters, device and stream. */
public interface ParameterSource extends AutoCloseable {
  /** Returns the device that holds the parameters. It is the same at every call. */
  Device device();

  /**
   * Returns the parameters under all their names, frozen ones too, in an order that is the same in
   * every run. This is called at each step: return the same list until the model gains or loses a
   * parameter, and then a new one.
   */
  List<? extends ModelParameter> parameters();

  /**
   * Returns the model's other tensors, such as batch-norm statistics, which checkpoints hold. It is
   * called only to save and to load, inside {@link #run}.
   */
  default List<ModelBuffer> buffers() {
    return List.of();
  }

  /** Returns the CUDA stream on which the framework queues this thread's work. */
  default long stream() {
    return 0;
  }

  /**
   * Runs work that reads or writes the parameters. Override it if the framework needs something
   * done before or after that, such as marking its host copy as stale.
   */
  default void run(Runnable work) {
    work.run();
  }

  /**
   * Called before the optimizer allocates state or a copy of the weights. A framework that caches
   * freed device memory should release it here, since a backward pass may just have filled it.
   */
  default void beforeAllocation() {}

  /**
   * Called when something other than a step has written the weights, frozen ones and buffers
   * perhaps too: a load, or a swap of the average.
   */
  default void afterWeightsChange() {}

  /**
   * Runs the start-up check, which proves that the framework sees what Descent writes. Put {@code
   * values} in a new fp32 array of the framework's, call {@code update} with a view of all but the
   * first element, and return the whole array as the framework then reads it.
   */
  float[] probe(float[] values, Consumer<Tensor> update);

  /**
   * Releases what the source holds. The optimizer calls this once, as it closes or fails to start.
   */
  @Override
  void close();
}
