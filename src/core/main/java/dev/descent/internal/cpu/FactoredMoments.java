package dev.descent.internal.cpu;

import static dev.descent.internal.cpu.matrix.NativeFloats.alignedBytes;
import static dev.descent.internal.cpu.matrix.NativeFloats.at;
import static dev.descent.internal.cpu.matrix.NativeFloats.get;
import static dev.descent.internal.cpu.matrix.NativeFloats.set;
import static java.util.Objects.requireNonNull;

import dev.descent.Adafactor;
import dev.descent.internal.cpu.Partition.Chunk;
import dev.descent.internal.cpu.frame.CompiledPasses;
import dev.descent.internal.cpu.frame.Operand;
import dev.descent.internal.cpu.frame.Workspace;
import dev.descent.internal.cpu.matrix.NativeFloats;
import dev.descent.internal.cpu.threads.ThreadPool;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.plan.MatrixStack;
import dev.descent.internal.plan.ScratchDemand;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Adafactor's work array, 1 / √V. That is a row's factor times a column's, so only the factors are
 * kept, and each thread multiplies them out for the chunk that it is about to take. Mirrors
 * adafactor.cu.
 */
final class FactoredMoments implements WorkArray {
  private static final int ROW_VARIANCE = Operand.STATE;
  private static final int COLUMN_VARIANCE = Operand.STATE + 1;
  private static final int VARIANCE = Operand.STATE + 2;

  /** The least square, as in {@code Terms}. */
  private static final float FLOOR = 0x1p-112f;

  /** The squares that are buffered before they are summed. They fit the L1 cache. */
  private static final int STAGE = 4096;

  // A matrix's rows are cut into bands, which threads sum on their own.
  private static final int LEAST_BAND_ROWS = 32;
  private static final int MOST_BANDS = 256;

  /**
   * One tensor's sums, which its factors then replace.
   *
   * @param ofRows a float for each row of each matrix
   * @param ofColumns a float for each column of each band. A matrix's factors are in its first band
   */
  private record Sums(
      CpuSlot slot, MatrixStack shape, long bandRows, long bands, long ofRows, long ofColumns) {
    /** Takes the number of a band among those of all matrices. */
    long firstRow(long band) {
      return band / bands * shape.rows() + band % bands * bandRows;
    }

    long columnsOf(long band) {
      return at(ofColumns, band * shape.columns());
    }
  }

  /** Some bands, or some matrices, of one tensor. */
  private record TensorRange(Sums sums, long first, long end) {}

  private final TaskRunner runner;
  private final Map<CpuSlot, Sums> bySlot = new HashMap<>();
  private final List<TensorRange> bands = new ArrayList<>();
  private final List<TensorRange> matrices = new ArrayList<>();
  private final ThreadPool.Job sumBands = (task, thread) -> sumSquares(bands.get(task), thread);
  private final ThreadPool.Job updateMatrices = (task, _) -> updateMoments(matrices.get(task));

  /** A chunk's worth of floats for each thread. */
  private final long tiles;

  FactoredMoments(TaskRunner runner, List<CpuSlot> slots, MemorySegment memory) {
    this.runner = runner;
    tiles = memory.address();
    long next = tileOf(runner.threads());
    for (CpuSlot slot : slots) {
      MatrixStack shape = MatrixStack.of(slot.slot().shape());
      long ofColumns = next + alignedBytes(shape.allRows());
      Sums sums = new Sums(slot, shape, bandRows(shape), bands(shape), next, ofColumns);
      next += bytesOf(shape);
      bySlot.put(slot, sums);
      long smallMatrices = Math.ceilDiv(Partition.TASK, shape.rows() * shape.columns());
      addTasks(bands, sums, shape.matrices() * sums.bands, sums.bands == 1 ? smallMatrices : 1);
      addTasks(matrices, sums, shape.matrices(), smallMatrices);
    }
  }

  static long scratchBytes(List<ScratchDemand> batch, int threads) {
    return alignedBytes((long) threads * Partition.TASK)
        + batch.stream().mapToLong(demand -> bytesOf(MatrixStack.of(demand.shape()))).sum();
  }

  @Override
  public void beforeDryRun() {
    runner.run(bands.size(), sumBands);
    runner.run(matrices.size(), updateMatrices);
  }

  @Override
  public Operands operands(Chunk chunk, int thread) {
    Sums sums = requireNonNull(bySlot.get(chunk.slot));
    long rows = sums.shape.rows();
    long columns = sums.shape.columns();
    long row = chunk.start / columns;
    long column = chunk.start % columns;
    long matrix = row / rows;
    for (int done = 0; done < chunk.count; column = 0) {
      int length = (int) Math.min(chunk.count - done, columns - column);
      long factors = at(sums.columnsOf(matrix * sums.bands), column);
      NativeFloats.scale(get(at(sums.ofRows, row), 0), factors, at(tileOf(thread), done), length);
      done += length;
      row++;
      matrix += row == (matrix + 1) * rows ? 1 : 0;
    }
    return withTile(chunk.slot, chunk.start, thread);
  }

  private static long bandRows(MatrixStack shape) {
    long bands =
        Math.min(shape.rows() / LEAST_BAND_ROWS, shape.rows() * shape.columns() / Partition.TASK);
    return Math.ceilDiv(shape.rows(), Math.clamp(bands, 1, MOST_BANDS));
  }

  private static long bands(MatrixStack shape) {
    return Math.ceilDiv(shape.rows(), bandRows(shape));
  }

  private static long bytesOf(MatrixStack shape) {
    return alignedBytes(shape.allRows())
        + alignedBytes(shape.matrices() * bands(shape) * shape.columns());
  }

  private static void addTasks(List<TensorRange> tasks, Sums sums, long count, long inEach) {
    for (long first = 0; first < count; first += inEach) {
      tasks.add(new TensorRange(sums, first, Math.min(count, first + inEach)));
    }
  }

  private long tileOf(int thread) {
    return at(tiles, (long) thread * Partition.TASK);
  }

  /** Returns operands whose work array has the element {@code start} at the start of the tile. */
  private Operands withTile(CpuSlot slot, long start, int thread) {
    return runner
        .workspace(thread)
        .operands
        .copyOf(slot.operands, Operand.WORK, at(tileOf(thread), -start));
  }

  private void sumSquares(TensorRange task, int thread) {
    Sums sums = task.sums;
    CompiledPasses passes = sums.slot.passes;
    if (passes == null) {
      return;
    }
    Workspace work = runner.workspace(thread);
    long columns = sums.shape.columns();
    long band = task.first;
    long row = sums.firstRow(band);
    long endOfBand = row + sums.bandRows;
    long column = 0;
    double ofRow = 0;
    NativeFloats.clear(sums.columnsOf(band), (task.end - band) * columns);
    for (long start = row * columns, end = sums.firstRow(task.end) * columns;
        start < end;
        start += STAGE) {
      int count = (int) Math.min(STAGE, end - start);
      requireNonNull(passes.squares())
          .run(withTile(sums.slot, start, thread), start, start, count, work);
      for (int done = 0; done < count; ) {
        int length = (int) Math.min(count - done, columns - column);
        ofRow +=
            NativeFloats.addAndSum(
                at(tileOf(thread), done), at(sums.columnsOf(band), column), length);
        done += length;
        column += length;
        if (column == columns) {
          set(at(sums.ofRows, row++), 0, (float) ofRow);
          ofRow = 0;
          column = 0;
        }
        if (row == endOfBand) {
          band++;
          endOfBand += sums.bandRows;
        }
      }
    }
  }

  /** Updates the row and column variances, and replaces the sums with the factors. */
  private static void updateMoments(TensorRange task) {
    Sums sums = task.sums;
    CpuSlot slot = sums.slot;
    if (slot.passes == null) {
      return;
    }
    Adafactor rule = (Adafactor) slot.rule();
    double take = Math.pow((double) slot.step(), -rule.decayRate());
    float added = rule.t5Form() ? (float) rule.epsilon() : 0;
    long rows = sums.shape.rows();
    long columns = sums.shape.columns();
    boolean isVector = slot.slot().shape().size() < 2;
    for (long matrix = task.first; matrix < task.end; matrix++) {
      long ofColumns = sums.columnsOf(matrix * sums.bands);
      for (long band = 1; band < sums.bands; band++) {
        NativeFloats.add(at(ofColumns, band * columns), ofColumns, Math.toIntExact(columns));
      }
      long state = slot.operands.offset(isVector ? VARIANCE : COLUMN_VARIANCE);
      updateVariances(at(state, matrix * columns), ofColumns, columns, rows, take, added);
      long ofRows = at(sums.ofRows, matrix * rows);
      if (isVector) {
        set(ofRows, 0, 1);
        continue;
      }
      state = at(slot.operands.offset(ROW_VARIANCE), matrix * rows);
      double mean = updateVariances(state, ofRows, rows, columns, take, added) / rows;
      float scale = (float) Math.sqrt(Math.max(mean, rule.t5Form() ? 0 : rule.epsilon()));
      for (long i = 0; i < rows; i++) {
        set(at(ofRows, i), 0, get(at(ofRows, i), 0) * scale);
      }
    }
  }

  /**
   * Updates running variances with the means of {@code terms} squares, replaces each sum with 1 /
   * √variance, and returns the total of the variances. If a sum has no finite term, or the new
   * variance would not be finite, the variance is unchanged and the factor is NaN.
   */
  private static double updateVariances(
      long state, long sums, long count, long terms, double share, float added) {
    float keep = (float) (1 - share);
    float take = (float) share;
    double total = 0;
    for (long i = 0; i < count; i++) {
      float sum = get(at(sums, i), 0);
      float old = get(at(state, i), 0);
      float next = Math.max(keep * old + take * (sum / (float) terms + added), FLOOR);
      boolean finite = sum > 0 && next <= Float.MAX_VALUE;
      set(at(state, i), 0, finite ? next : old);
      set(at(sums, i), 0, finite ? 1 / (float) Math.sqrt(next) : Float.NaN);
      total += finite ? next : old;
    }
    return total;
  }
}
