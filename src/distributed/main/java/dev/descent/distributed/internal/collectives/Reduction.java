package dev.descent.distributed.internal.collectives;

import dev.descent.internal.memory.Span;
import java.util.function.IntFunction;
import java.util.function.IntPredicate;

/**
 * The operands of a reduce-scatter.
 *
 * @param sums by tensor, the fp32 sum for this worker's piece. It may be used when the gradients
 *     may
 * @param accumulates by tensor, whether the gradients are added to that sum instead of replacing it
 */
public record Reduction(
    BucketPlan plan, TensorAccess gradients, IntFunction<Span> sums, IntPredicate accumulates) {
  /** Replaces every sum. */
  public Reduction(BucketPlan plan, TensorAccess gradients, IntFunction<Span> sums) {
    this(plan, gradients, sums, _ -> false);
  }
}
