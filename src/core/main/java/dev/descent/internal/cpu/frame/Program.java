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

/** A kernel that runs on any number of elements: what is left of a stride goes through a tile. */
public final class Program {
  /** What a kernel leaves in the workspace. */
  enum Sums {
    /** Nothing, or one sum for {@link #measure}. */
    PLAIN,
    /** For {@link #measure}, also the sum of the squared weights. */
    WEIGHTS,
    /** {@link Workspace#measured}. */
    PARAMETER
  }

  /**
   * Factors on values before they are squared in fp32, tried until the sum is finite. The first
   * keeps tiny values clear of subnormals, and the last has room for the largest.
   */
  private static final float[] SQUARE_SCALES = {0x1p32f, 0x1p-16f, 0x1p-76f};

  /** Past this many elements of a row, the processor fetches ahead by itself. */
  private static final int MOST_FETCHED = 256;

  private final Kernel kernel;
  private final WarmUp warmUp;
  private final int stride;
  private final Access[] accesses;
  private final Access[] fetched;
  private final Sums sums;

  /**
   * Creates a program.
   *
   * @param loop the generated loop that the kernel is, or wraps
   */
  Program(Kernel kernel, Kernel loop, int stride, List<Access> accesses, Sums sums) {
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
    return new Program(loop, loop, trace.stride(), trace.accesses(), Sums.PLAIN);
  }

  /** Runs the kernel, and returns the number of unusable elements. */
  public int run(Operands operands, long start, long gradientStart, int count, Workspace work) {
    int unusable = 0;
    int done = 0;
    int brief = Math.max(stride, 4 * Species.LANES);
    for (; warmUp.isDue() && count - done > brief; done += brief) {
      warmUp.prime(kernel, operands);
      unusable += runWhole(operands, start + done, gradientStart + done, brief, work);
    }
    return unusable + runWhole(operands, start + done, gradientStart + done, count - done, work);
  }

  private int runWhole(
      Operands operands, long start, long gradientStart, int count, Workspace work) {
    int body = count & -stride;
    try {
      int unusable =
          body == 0 ? 0 : kernel.run(operands, start, gradientStart, body, work.scratch.address());
      collect(work, true);
      if (body < count) {
        unusable += runTail(operands, start + body, gradientStart + body, count - body, work);
      }
      return unusable;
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
      if (sums == Sums.WEIGHTS) {
        work.weightSquares += work.sumLanes(Workspace.WEIGHT_SUMS) / (scale * scale);
      }
    }
  }

  Tiles newTiles() {
    return new Tiles(accesses, stride);
  }

  private int runTail(
      Operands operands, long start, long gradientStart, int count, Workspace work) {
    Tiles tiles = work.tilesFor(this);
    long scratch = work.scratch.address();
    int unusable =
        kernel.run(tiles.fill(operands, start, gradientStart, count, false), 0, 0, stride, scratch);
    if (unusable > 0) {
      // Zeros may be what was unusable. NaN is for certain, so its count is known.
      collect(work, false);
      Operands again = tiles.fill(operands, start, gradientStart, count, true);
      unusable = kernel.run(again, 0, 0, stride, scratch) - (stride - count);
    }
    collect(work, true);
    tiles.drain(operands, start, gradientStart, count);
    return unusable;
  }

  private void collect(Workspace work, boolean valid) {
    if (sums == Sums.PARAMETER) {
      work.collectMeasured(valid);
    }
  }
}
