package dev.descent.internal.cpu;

import java.util.ArrayList;
import java.util.List;

/**
 * Cuts tensors into pieces, and deals the pieces into tasks of about equal size. The cuts do not
 * depend on the number of threads, so neither does a sum over the pieces.
 */
final class Partition {
  /** Elements in a task: enough to hide its cost, few enough to sum their squares in fp32. */
  static final int TASK = 1 << 14;

  /** What starting on a tensor costs, in elements. */
  private static final int TENSOR_COST = 128;

  /** A run of one tensor's elements, with the sums that a measuring pass found in it. */
  static final class Piece {
    final CpuSlot slot;
    final long start;
    final int count;
    double squares;
    double directionSquares;
    double weightSquares;

    private Piece(CpuSlot slot, long start, int count) {
      this.slot = slot;
      this.start = start;
      this.count = count;
    }
  }

  final Piece[] pieces;
  private final int[] firstPieces;

  Partition(List<CpuSlot> slots) {
    List<Piece> all = new ArrayList<>();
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
        all.add(new Piece(slot, start, count));
        load += count + TENSOR_COST;
      }
    }
    firsts.add(all.size());
    pieces = all.toArray(Piece[]::new);
    firstPieces = firsts.stream().mapToInt(Integer::intValue).toArray();
  }

  int tasks() {
    return firstPieces.length - 1;
  }

  int firstPiece(int task) {
    return firstPieces[task];
  }
}
