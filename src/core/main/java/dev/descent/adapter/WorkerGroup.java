package dev.descent.adapter;

import dev.descent.OptimizerSpec;

/**
 * The workers that train one model together, from one worker's point of view. {@code Worker}, in
 * {@code descent-distributed}, implements it; adapters know only this, and so depend on core alone.
 *
 * <p>A <em>collective</em> call must be made by every worker, in the same order.
 */
public interface WorkerGroup {
  /** Returns the number of workers. */
  int worldSize();

  /** Returns the sum of the workers' values, with the same bits on each. Collective. */
  double sum(double value);

  /** Builds an optimizer whose state is split among the workers. It may be empty. Collective. */
  DataParallelOptimizer shard(OptimizerSpec spec);

  /** Returns the bytes that {@link #shard} would hold on this worker, and allocates nothing. */
  long stateBytes(OptimizerSpec spec);
}
