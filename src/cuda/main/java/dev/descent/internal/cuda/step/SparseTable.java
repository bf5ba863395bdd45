package dev.descent.internal.cuda.step;

import static java.util.Objects.requireNonNull;

import dev.descent.DType;
import dev.descent.internal.cuda.Launch;
import dev.descent.internal.cuda.Struct;
import dev.descent.internal.cuda.Structs;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.GradientSpans;
import dev.descent.internal.plan.Slot;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The launches for one sparse parameter: sort its indices, sum repeated rows, update them. */
final class SparseTable implements AutoCloseable {
  /** How many sums of squares the merge leaves. */
  static final int MERGE_BLOCKS = 1024;

  private static final int FIRST_WAYS = 64;
  private static final int LATER_WAYS = 16;

  private final Tables tables;

  private final long width;

  private final Launch sort;
  private final Launch merge;
  private final @Nullable Launch rowCaches;
  private final Launch update;
  private final Launch zero;

  /** The newest is in use. A captured graph may still be using the others. */
  private final List<Arena> arenas = new ArrayList<>();

  private long bytes;
  private long capacity = -1;
  private long merged;
  private long keys;
  private long spareKeys;
  private @Nullable GradientSpans gradient;

  SparseTable(Tables tables, int index, long sums) {
    this.tables = tables;
    Slot slot = tables.plan.slots().get(index);
    width = slot.shape().get(1);
    Struct arguments =
        tables
            .arguments(Structs.ROW_ARGS)
            .set("slot", index)
            .set("height", slot.shape().getFirst())
            .set("width", width)
            .set("sums", sums);
    sort = tables.cuda.kernel("rows", "sort_rows").newLaunch(arguments);
    merge = tables.cuda.kernel("rows", "merge_rows").newLaunch(arguments);
    rowCaches =
        slot.layout().rule().isRowWise()
            ? tables.cuda.kernel("adagrad", "row_caches").newLaunch(arguments)
            : null;
    zero = tables.cuda.kernel("rows", "zero_rows").newLaunch(arguments);
    update = KernelChoice.of(slot.layout()).kernel(tables.cuda, "update_rows").newLaunch(arguments);
  }

  /** Returns the address of the fp32 rows that the update takes as its gradient, or 0. */
  long bind(@Nullable GradientSpans gradient, boolean keepOldScratch) {
    if (gradient != null && countOf(gradient) > capacity) {
      grow(Math.max(countOf(gradient), capacity + capacity / 2), keepOldScratch);
    }
    this.gradient = gradient;
    return gradient == null ? 0 : merged;
  }

  void sort(long stream) {
    long count = countOf(gradient);
    long run = 1;
    while (count > 0 && (run == 1 || run < count)) {
      int ways = run == 1 ? FIRST_WAYS : LATER_WAYS;
      queue(sort, count, run, ways, stream);
      long sorted = spareKeys;
      spareKeys = keys;
      keys = sorted;
      run *= ways;
    }
  }

  /** Runs even without a gradient, to clear the sums of the norm. */
  void merge(long stream) {
    queue(merge, (long) MERGE_BLOCKS * Tables.THREADS, 0, 0, stream);
  }

  void update(long stream) {
    // Enough threads for packs of four elements. With packs of eight, half end at once.
    long threads = countOf(gradient) * Math.ceilDiv(width, 4);
    if (threads > 0) {
      if (rowCaches != null) {
        queue(rowCaches, countOf(gradient), 0, 0, stream);
      }
      queue(update, threads, 0, 0, stream);
      if (tables.plan.stages().zeroesGradients()) {
        queue(zero, threads, 0, 0, stream);
      }
    }
  }

  long scratchBytes() {
    return bytes;
  }

  @Override
  public void close() {
    arenas.forEach(Arena::close);
    arenas.clear();
    bytes = 0;
  }

  static long scratchBytes(long rows, long width) {
    return mergedBytes(rows, width) + 2 * Long.BYTES * rows;
  }

  private static long mergedBytes(long rows, long width) {
    return Math.ceilDiv(rows * width * Float.BYTES + 1, 16) * 16;
  }

  private void grow(long rows, boolean keepOld) {
    Arena arena = Arena.ofShared();
    MemorySegment memory = tables.cuda.allocate(scratchBytes(rows, width), arena);
    if (!keepOld) {
      close();
    }
    arenas.add(arena);
    bytes += memory.byteSize();
    capacity = rows;
    merged = memory.address();
    keys = merged + mergedBytes(rows, width);
    spareKeys = keys + Long.BYTES * rows;
  }

  private void queue(Launch launch, long threads, long run, long ways, long stream) {

    Span rows = gradient == null ? null : gradient.rows();
    Span values = gradient == null ? null : gradient.values();
    launch
        .arguments()
        .set("count", countOf(gradient))
        .set("indices", rows)
        .set("indicesAreWide", rows != null && rows.type() == DType.I64)
        .set("values", values)
        .set("valuesAreWide", values != null && values.type() == DType.F32)
        .set("keys", keys)
        .set("sortedKeys", spareKeys)
        .set("run", run)
        .set("ways", ways);
    launch.run(Math.toIntExact(Math.ceilDiv(threads, Tables.THREADS)), Tables.THREADS, stream);
  }

  private static long countOf(@Nullable GradientSpans gradient) {
    return gradient == null ? 0 : requireNonNull(gradient.rows()).size();
  }
}
