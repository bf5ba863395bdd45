package dev.descent.internal.cpu;

import dev.descent.internal.cpu.Partition.Chunk;
import dev.descent.internal.cpu.trace.Operands;

/** What a whole-tensor rule does outside its traced loops, for one batch of tensors. */
interface WorkArray {
  /** For a rule that needs only the sums of its dry run. */
  WorkArray NONE = new WorkArray() {};

  default void beforeDryRun() {}

  default void afterDryRun() {}

  /** Returns a chunk's operands, with the values of the work array in place. */
  default Operands operands(Chunk chunk, int thread) {
    return chunk.slot.operands;
  }
}
