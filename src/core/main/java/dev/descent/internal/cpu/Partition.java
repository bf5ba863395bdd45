package dev.descent.internal.cpu;

import java.util.ArrayList;
import java.util.List;

/**
 * Cuts tensors into chunks, and groups the chunks into tasks of about equal size. The cuts do not
 * depend on the number of threads, so neither does a sum over the chunks.
 */
final class Partition {
  /** Elements in a task: enough to hide its cost, few enough to sum their squares in fp32. */
  static final int TASK = 1 << 14;

  /** The fixed cost of each tensor, counted in elements. */
  private static final int TENSOR_COST = 128;

  /** A run of one tensor's elements, with the sums that a measuring pass found in it. */
  static final class Chunk {
    final CpuSlot slot;
    final long start;
    final int count;
    double squares;
    double directionSquares;
    double weightSquares;

    private Chunk(CpuSlot slot, long start, int count) {
      this.slot = slot;
      this.start = start;
      this.count = count;
    }
  }

  final Chunk[] chunks;
  private final int[] firstChunks;

  Partition(List<CpuSlot> slots) {
    List<Chunk> all = new ArrayList<>();
    List<Integer> firsts = new ArrayList<>();
    long load = TASK;
    for (CpuSlot slot : slots) {
      long size = slot.slot().size();
      for (long start = 0; start < size; start += TASK) {
        if (load >= TASK) {
          firsts.add(all.size());
          load = 0;
        }
        int count = (int) Math.min(TASK, size - start);
        all.add(new Chunk(slot, start, count));
        load += count + TENSOR_COST;
      }
    }
    firsts.add(all.size());
    chunks = all.toArray(Chunk[]::new);
    firstChunks = firsts.stream().mapToInt(Integer::intValue).toArray();
  }

  int tasks() {
    return firstChunks.length - 1;
  }

  int firstChunk(int task) {
    return firstChunks[task];
  }
}
