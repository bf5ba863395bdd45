package dev.descent.internal.cpu;

import static java.util.Objects.requireNonNull;

import dev.descent.DType;
import dev.descent.internal.cpu.frame.Copies;
import dev.descent.internal.cpu.frame.Operand;
import dev.descent.internal.cpu.frame.Passes;
import dev.descent.internal.cpu.frame.Program;
import dev.descent.internal.cpu.frame.Workspace;
import dev.descent.internal.cpu.threads.Workers;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Gradient;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Runs passes over the touched rows of one sparse table. The values of each distinct row are first
 * summed into an fp32 row, which the kernels then take as the gradient.
 */
final class RowSweep implements AutoCloseable {
  private record Source(Span rows, Span values, Program assign, Program add) {}

  /** Elements of scattered rows that are asked for together, so that their misses overlap. */
  private static final int FETCHED = 2048;

  final CpuSlot slot;
  private final Team team;
  private final long height;
  private final int width;
  private final int rowsPerTask;
  private final int rowsPerFetch;
  private final @Nullable RowCaches caches;
  private final Operands merging = new Operands();
  private final Workers.Job mergeAndMeasure = this::mergeAndMeasure;
  private final Workers.Job update = this::update;

  private Arena arena = Arena.ofShared();
  private Span merged = new Span(MemorySegment.NULL, DType.F32);
  private RowGroups groups = new RowGroups(0);
  private double[] squares = new double[0];
  private int capacity;
  private @Nullable Source source;
  private boolean isMerged;

  RowSweep(Team team, CpuSlot slot) {
    this.team = team;
    this.slot = slot;
    height = slot.slot().shape().get(0);
    width = Math.toIntExact(slot.slot().shape().get(1));
    rowsPerTask = Math.max(1, Partition.TASK / Math.max(width, 64));
    rowsPerFetch = Math.max(1, FETCHED / Math.max(width, 32));
    boolean hasCaches = slot.slot().layout().rule().isRowWise() && width > 0;
    caches = hasCaches ? new RowCaches(slot, width, team.threads()) : null;
  }

  /** Makes room for a gradient, and returns the memory that the kernels read in its place. */
  Span bind(Gradient gradient) {
    Span rows = requireNonNull(gradient.rows());
    if (rows.size() > capacity) {
      grow((int) Math.max(rows.size(), capacity + capacity / 2L));
    }
    Span values = gradient.values();
    source = new Source(rows, values, Copies.assign(values, merged), Copies.add(values, merged));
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
    team.run(tasks(), mergeAndMeasure);
    isMerged = true;
    double sum = 0;
    for (int task = 0; task < tasks(); task++) {
      sum += squares[task];
    }
    slot.causesSkip = !Double.isFinite(sum);
    return sum;
  }

  void update() {
    team.run(tasks(), update);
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

  private void mergeAndMeasure(int task, int worker) {
    Workspace work = team.workspace(worker);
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

  private void update(int task, int worker) {
    Workspace work = team.workspace(worker);
    Program program = passes().update();
    for (int first = task * rowsPerTask, end = endOf(task); first < end; first += rowsPerFetch) {
      int last = Math.min(end, first + rowsPerFetch);
      program.fetch(slot.operands, groups.rows(), first, last, width, work);
      for (int group = first; group < last; group++) {
        int row = groups.rows()[group];
        long gradientStart = gradientOf(group, work);
        Operands operands =
            caches == null ? slot.operands : caches.advance(row, gradientStart, worker, work);
        if (program.run(operands, (long) row * width, gradientStart, width, work) > 0) {
          slot.unusable = true;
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
    Source from = requireNonNull(source);
    Program copy = from.assign();
    for (int at = groups.firstPosition(group); at != RowGroups.NONE; at = groups.nextPosition(at)) {
      copy.run(merging, (long) group * width, (long) at * width, width, work);
      copy = from.add();
    }
  }

  private int endOf(int task) {
    return Math.min(groups.size(), (task + 1) * rowsPerTask);
  }

  private Passes passes() {
    return requireNonNull(slot.passes);
  }
}
