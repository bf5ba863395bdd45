package dev.descent.adapter;

import dev.descent.StageSetters;
import dev.descent.Stages;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * What the builders of all adapters set: the stages, and the workers that share the state.
 *
 * @param <B> the builder's own type, which each method returns
 */
public abstract class AdapterBuilder<B extends AdapterBuilder<B>> extends StageSetters<B> {
  private @Nullable WorkerGroup workers;

  /** Starts from the stages that the framework always needs. */
  protected AdapterBuilder(Stages stages) {
    super(stages);
  }

  /**
   * Shards the state among some workers, each of which then steps on the mean of all their
   * gradients. Starting the optimizer becomes collective, and gives all of them worker 0's weights.
   * Buffers, such as batch-norm statistics, stay each worker's own.
   */
  public B shard(WorkerGroup worker) {
    workers = Objects.requireNonNull(worker, "worker");
    return self();
  }

  /** Returns the workers given to {@link #shard}, or null. */
  protected final @Nullable WorkerGroup workers() {
    return workers;
  }
}
