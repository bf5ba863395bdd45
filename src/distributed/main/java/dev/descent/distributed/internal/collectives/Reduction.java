package dev.descent.distributed.internal.collectives;

import dev.descent.internal.memory.Span;
import java.util.function.IntFunction;

/**
 * The operands of a reduce-scatter.
 *
 * @param sums by tensor, the fp32 sum for this worker's piece. It may be used when the gradients
 *     may
 */
public record Reduction(BucketPlan plan, TensorAccess gradients, IntFunction<Span> sums) {}
