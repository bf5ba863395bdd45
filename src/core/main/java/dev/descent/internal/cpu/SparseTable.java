package dev.descent.internal.cpu;

import static java.util.Objects.requireNonNull;

import dev.descent.DType;
import dev.descent.internal.cpu.frame.CompiledPasses;
import dev.descent.internal.cpu.frame.CopyLoops;
import dev.descent.internal.cpu.frame.Operand;
import dev.descent.internal.cpu.frame.Program;
import dev.descent.internal.cpu.frame.Workspace;
import dev.descent.internal.cpu.threads.ThreadPool;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.GradientSpans;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Runs passes over the touched rows of one sparse table. The values of each distinct row are first
 * summed into an fp32 row, which the kernels then take as the gradient.
 */
final class SparseTable implements AutoCloseable {
  private record BoundGradient(Span rows, Span values, Program assign, Program add) {}

  /** Elements of scattered rows to prefetch together, so that their cache misses overlap. */
  private static final int FETCHED = 2048;

  final CpuSlot slot;
  private final TaskRunner runner;
  private final long height;
  private final int width;
  private final int rowsPerTask;
  private final int rowsPerFetch;
  private final @Nullable RowCaches caches;
  private final Operands merging = new Operands();
  private final ThreadPool.Job mergeAndMeasure = this::mergeAndMeasure;
  private final ThreadPool.Job update = this::update;

  private Arena arena = Arena.ofShared();
  private Span merged = new Span(MemorySegment.NULL, DType.F32);
  private RowGroups groups = new RowGroups(0);
  private double[] squares = new double[0];
  private int capacity;
  private @Nullable BoundGradient source;
  private boolean isMerged;

  SparseTable(TaskRunner runner, CpuSlot slot) {
    this.runner = runner;
    this.slot = slot;
    height = slot.slot().shape().get(0);
    width = Math.toIntExact(slot.slot().shape().get(1));
    rowsPerTask = Math.max(1, Partition.TASK / Math.max(width, 64));
    rowsPerFetch = Math.max(1, FETCHED / Math.max(width, 32));
    boolean hasCaches = slot.slot().layout().rule().isRowWise() && width > 0;
    caches = hasCaches ? new RowCaches(slot, width, runner.threads()) : null;
  }

  /** Makes room for a gradient, and returns the memory that the kernels read in its place. */
  Span bind(GradientSpans gradient) {
    Span rows = requireNonNull(gradient.rows());
    if (rows.size() > capacity) {
      grow((int) Math.max(rows.size(), capacity + capacity / 2L));
    }
    Span values = gradient.values();
    source =
        new BoundGradient(
            rows, values, CopyLoops.assign(values, merged), CopyLoops.add(values, merged));
    merging.place(Operand.GRADIENT, values);
    merging.place(Operand.WEIGHT, merged);
    return merged;
  }

  /** Reads this step's indices, and returns whether all are in range. */
  boolean begin() {
    isMerged = false;
    return slot.passes == null || groups.group(requireNonNull(source).rows(), height);
  }

  double squaredNorm() {
    runner.run(tasks(), mergeAndMeasure);
    isMerged = true;
    double sum = 0;
    for (int task = 0; task < tasks(); task++) {
      sum += squares[task];
    }
    slot.causesSkip = !Double.isFinite(sum);
    return sum;
  }

  void update() {
    runner.run(tasks(), update);
  }

  long scratchBytes() {
    return scratchBytes(capacity, width);
  }

  static long scratchBytes(int rows, long width) {
    return rows * width * Float.BYTES + RowGroups.bytes(rows);
  }

  @Override
  public void close() {
    if (caches != null) {
      caches.close();
    }
    arena.close();
  }

  private int tasks() {
    return slot.passes == null ? 0 : Math.ceilDiv(groups.size(), rowsPerTask);
  }

  private void grow(int rows) {
    RowGroups moreGroups = new RowGroups(rows);
    Arena next = Arena.ofShared();
    merged = new Span(HostMemory.allocate((long) rows * width * Float.BYTES, next), DType.F32);
    arena.close();
    arena = next;
    groups = moreGroups;
    squares = new double[Math.ceilDiv(rows, rowsPerTask)];
    capacity = rows;
  }

  private void mergeAndMeasure(int task, int thread) {
    Workspace work = runner.workspace(thread);
    Program norm = requireNonNull(passes().norm());
    for (int group = task * rowsPerTask; group < endOf(task); group++) {
      merge(group, work);
    }
    long end = (long) endOf(task) * width;
    squares[task] = 0;
    for (long start = (long) task * rowsPerTask * width; start < end; start += Partition.TASK) {
      norm.measure(slot.operands, start, (int) Math.min(Partition.TASK, end - start), work);
      squares[task] += work.squares;
    }
  }

  private void update(int task, int thread) {
    Workspace work = runner.workspace(thread);
    Program program = passes().update();
    for (int first = task * rowsPerTask, end = endOf(task); first < end; first += rowsPerFetch) {
      int last = Math.min(end, first + rowsPerFetch);
      program.fetch(slot.operands, groups.rows(), first, last, width, work);
      if (caches != null) {
        caches.fetch(groups.rows(), first, last, work);
      }
      for (int group = first; group < last; group++) {
        int row = groups.rows()[group];
        long gradientStart = gradientOf(group, work);
        Operands operands =
            caches == null ? slot.operands : caches.advance(row, gradientStart, thread, work);
        if (program.run(operands, (long) row * width, gradientStart, width, work) > 0) {
          slot.nonFinite = true;
        }
      }
    }
  }

  /** Returns where a row's fp32 gradient starts, counted from the merged rows. */
  private long gradientOf(int group, Workspace work) {
    Span values = requireNonNull(source).values();
    int position = groups.firstPosition(group);
    boolean needsNoCopy =
        values.type() == DType.F32
            && values.memory().isNative()
            && groups.nextPosition(position) == RowGroups.NONE;
    if (needsNoCopy) {
      return (values.address() - merged.address()) / Float.BYTES + (long) position * width;
    }
    if (!isMerged) {
      merge(group, work);
    }
    return (long) group * width;
  }

  private void merge(int group, Workspace work) {
    BoundGradient from = requireNonNull(source);
    Program copy = from.assign();
    for (int at = groups.firstPosition(group); at != RowGroups.NONE; at = groups.nextPosition(at)) {
      copy.run(merging, (long) group * width, (long) at * width, width, work);
      copy = from.add();
    }
  }

  private int endOf(int task) {
    return Math.min(groups.size(), (task + 1) * rowsPerTask);
  }

  private CompiledPasses passes() {
    return requireNonNull(slot.passes);
  }
}
