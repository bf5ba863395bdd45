package dev.descent.internal.cpu.frame;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import dev.descent.internal.cpu.trace.Access;
import dev.descent.internal.cpu.trace.Kernel;
import dev.descent.internal.cpu.trace.MemoryKind;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.cpu.trace.Species;
import dev.descent.internal.cpu.trace.Trace;
import java.lang.ref.Reference;
import java.util.List;

/**
 * Runs a kernel on any number of elements. A remainder shorter than one stride is padded in a tile.
 */
public final class Program {
  /** What a kernel leaves in the workspace. */
  enum SumKind {
    /** Nothing, or one sum for {@link #measure}. */
    PLAIN,
    /** For {@link #measure}, also the sum of the squared weights. */
    WEIGHTS,
    /** {@link Workspace#measured}. */
    PARAMETER
  }

  /**
   * Scales for values before they are squared in fp32, tried in order until the sum is finite. The
   * first keeps tiny values from becoming subnormal, and the last keeps the largest from
   * overflowing.
   */
  private static final float[] SQUARE_SCALES = {0x1p32f, 0x1p-16f, 0x1p-76f};

  /** Past this many elements of a row, the processor prefetches by itself. */
  private static final int MOST_FETCHED = 256;

  private final Kernel kernel;
  private final WarmUp warmUp;
  private final int stride;
  private final Access[] accesses;
  private final Access[] fetched;
  private final SumKind sums;

  /**
   * Creates a program.
   *
   * @param loop the generated loop that the kernel is, or wraps
   */
  Program(Kernel kernel, Kernel loop, int stride, List<Access> accesses, SumKind sums) {
    this.kernel = kernel;
    this.warmUp = WarmUp.of(loop);
    this.stride = stride;
    this.accesses = accesses.toArray(Access[]::new);
    this.fetched =
        accesses.stream()
            .filter(
                a ->
                    a.kind() == MemoryKind.NATIVE
                        && a.operand() != Operand.GRADIENT
                        && a.sharedBy() == 1)
            .toArray(Access[]::new);
    this.sums = sums;
  }

  static Program of(Trace trace, String name) {
    Kernel loop = trace.compile(name);
    return new Program(loop, loop, trace.stride(), trace.accesses(), SumKind.PLAIN);
  }

  /** Runs the kernel, and returns the number of non-finite elements. */
  public int run(Operands operands, long start, long gradientStart, int count, Workspace work) {
    int nonFinite = 0;
    int done = 0;
    int brief = Math.max(stride, 4 * Species.LANES);
    for (; warmUp.isDue() && count - done > brief; done += brief) {
      warmUp.prime(kernel, operands);
      nonFinite += runWhole(operands, start + done, gradientStart + done, brief, work);
    }
    return nonFinite + runWhole(operands, start + done, gradientStart + done, count - done, work);
  }

  private int runWhole(
      Operands operands, long start, long gradientStart, int count, Workspace work) {
    int body = count & -stride;
    try {
      int nonFinite =
          body == 0 ? 0 : kernel.run(operands, start, gradientStart, body, work.scratch.address());
      collect(work, true);
      if (body < count) {
        nonFinite += runTail(operands, start + body, gradientStart + body, count - body, work);
      }
      return nonFinite;
    } finally {
      Reference.reachabilityFence(work); // The kernel holds only the scratch's address.
    }
  }

  /**
   * Reads a byte of each cache line at the start of rows {@code rows[first]} to {@code rows[end -
   * 1]}, as Java has no prefetch. The inner loop is short, so that many misses overlap.
   */
  public void fetch(Operands operands, int[] rows, int first, int end, int width, Workspace work) {
    int sink = 0;
    for (Access access : fetched) {
      long table = operands.offset(access.operand());
      long rowBytes = access.bytesOf(width);
      long last = access.bytesOf(Math.min(width, MOST_FETCHED)) - 1;
      for (long offset = 0; offset <= last; offset += 64) {
        for (int i = first; i < end; i++) {
          sink += MemoryKind.EVERYTHING.get(JAVA_BYTE, table + offset + rows[i] * rowBytes);
        }
      }
    }
    work.sink += sink;
  }

  /** Runs a kernel that sums squares, and leaves the sums in the workspace. */
  public void measure(Operands operands, long start, int count, Workspace work) {
    if (warmUp.isDue()) {
      // Only to warm the JIT. Its sums are dropped, since short calls add in another order.
      run(operands, start, start, count, work);
    }
    int body = count & -stride;
    for (float scale : SQUARE_SCALES) {
      work.scratch.set(Workspace.SQUARE_SCALE, scale);
      work.squares = 0;
      work.weightSquares = 0;
      measurePart(operands, start, body, scale, work);
      measurePart(operands, start + body, count - body, scale, work);
      if (Double.isFinite(work.squares + work.weightSquares)) {
        return;
      }
    }
  }

  private void measurePart(Operands operands, long start, int count, double scale, Workspace work) {
    if (count > 0) {
      runWhole(operands, start, start, count, work);
      work.squares += work.sumLanes(Workspace.SUMS) / (scale * scale);
      if (sums == SumKind.WEIGHTS) {
        work.weightSquares += work.sumLanes(Workspace.WEIGHT_SUMS) / (scale * scale);
      }
    }
  }

  TailTiles newTiles() {
    return new TailTiles(accesses, stride);
  }

  private int runTail(
      Operands operands, long start, long gradientStart, int count, Workspace work) {
    TailTiles tiles = work.tilesFor(this);
    long scratch = work.scratch.address();
    int nonFinite =
        kernel.run(tiles.fill(operands, start, gradientStart, count, false), 0, 0, stride, scratch);
    if (nonFinite > 0) {
      // The zero padding may itself have given non-finite results. So run again with NaN padding,
      // whose count is known and can be subtracted.
      collect(work, false);
      Operands again = tiles.fill(operands, start, gradientStart, count, true);
      nonFinite = kernel.run(again, 0, 0, stride, scratch) - (stride - count);
    }
    collect(work, true);
    tiles.drain(operands, start, gradientStart, count);
    return nonFinite;
  }

  private void collect(Workspace work, boolean valid) {
    if (sums == SumKind.PARAMETER) {
      work.collectMeasured(valid);
    }
  }
}
