package dev.descent.internal.cpu;

import static dev.descent.internal.cpu.matrix.NativeFloats.at;
import static dev.descent.internal.cpu.matrix.NativeFloats.get;
import static dev.descent.internal.cpu.matrix.NativeFloats.set;
import static java.util.Objects.requireNonNull;

import dev.descent.internal.cpu.frame.Operand;
import dev.descent.internal.cpu.frame.Program;
import dev.descent.internal.cpu.frame.Workspace;
import dev.descent.internal.cpu.trace.Operands;
import java.lang.foreign.Arena;

/** Updates row-wise AdaGrad's per-row sums of squares. Mirrors row_caches in adagrad.cu. */
final class RowCaches implements AutoCloseable {
  /** The squares that a thread takes at a time. A multiple of the four partial sums. */
  private static final int TILE = 1024;

  private final Arena arena = Arena.ofShared();
  private final CpuSlot slot;
  private final int width;
  private final long tiles;

  RowCaches(CpuSlot slot, int width, int threads) {
    this.slot = slot;
    this.width = width;
    tiles = arena.allocate((long) threads * TILE * Float.BYTES, 64).address();
  }

  /** Readies a thread for some rows, and reads their caches so that the misses overlap. */
  void fetch(int[] rows, int first, int end, Workspace work) {
    work.operands.copyOf(slot.operands, Operand.WORK, 0);
    long caches = slot.operands.offset(Operand.STATE);
    int sink = 0;
    for (int i = first; i < end; i++) {
      sink += Float.floatToRawIntBits(get(at(caches, rows[i]), 0));
    }
    work.sink += sink;
  }

  /**
   * Adds the mean of a row's finite squares to its cache, and returns operands whose factor is the
   * new cache. If that would overflow, the cache stays and the factor is NaN. The row must have
   * been fetched.
   */
  Operands advance(int row, long gradientStart, int thread, Workspace work) {
    Program squares = requireNonNull(requireNonNull(slot.passes).squares());
    long tile = at(tiles, (long) thread * TILE);
    Operands operands = work.operands;
    double a = 0;
    double b = 0;
    double c = 0;
    double d = 0;
    for (int done = 0; done < width; done += TILE) {
      int count = Math.min(TILE, width - done);
      long start = (long) row * width + done;
      operands.move(Operand.WORK, at(tile, -start));
      squares.run(operands, start, gradientStart + done, count, work);
      for (int i = count; i % 4 != 0; i++) {
        set(tile, i, 0);
      }
      for (int i = 0; i < count; i += 4) {
        a += get(tile, i);
        b += get(tile, i + 1);
        c += get(tile, i + 2);
        d += get(tile, i + 3);
      }
    }
    long cache = at(slot.operands.offset(Operand.STATE), row);
    float next = (float) (get(cache, 0) + ((a + b) + (c + d)) / width);
    if (Float.isFinite(next)) {
      set(cache, 0, next);
    }
    operands.factor = Float.isFinite(next) ? next : Float.NaN;
    return operands;
  }

  @Override
  public void close() {
    arena.close();
  }
}
