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

  /** The tasks from {@code first} to before {@code end}, which hold all of one tensor's chunks. */
  private record SlotTasks(CpuSlot slot, int first, int end) {}

  final Chunk[] chunks;
  private final int[] firstChunks;
  private final SlotTasks[] slotTasks;
  private final int[] selected;
  private int selectedCount;

  Partition(List<CpuSlot> slots) {
    List<Chunk> all = new ArrayList<>();
    List<Integer> firsts = new ArrayList<>();
    List<SlotTasks> ranges = new ArrayList<>();
    long load = TASK;
    for (CpuSlot slot : slots) {
      int firstTask = load >= TASK ? firsts.size() : firsts.size() - 1;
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
      ranges.add(new SlotTasks(slot, firstTask, firsts.size()));
    }
    selected = new int[firsts.size()];
    firsts.add(all.size());
    chunks = all.toArray(Chunk[]::new);
    firstChunks = firsts.stream().mapToInt(Integer::intValue).toArray();
    slotTasks = ranges.toArray(SlotTasks[]::new);
  }

  /** Selects the tasks that have a chunk with a gradient. At first none is selected. */
  void selectTasks() {
    selectedCount = 0;
    int next = 0;
    for (SlotTasks range : slotTasks) {
      if (range.slot.passes != null) {
        for (next = Math.max(next, range.first); next < range.end; next++) {
          selected[selectedCount++] = next;
        }
      }
    }
  }

  /** Returns the number of selected tasks. The two methods below count only those. */
  int tasks() {
    return selectedCount;
  }

  int firstChunk(int task) {
    return firstChunks[selected[task]];
  }

  int endChunk(int task) {
    return firstChunks[selected[task] + 1];
  }
}
