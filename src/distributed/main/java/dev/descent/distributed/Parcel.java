package dev.descent.distributed;

import dev.descent.DType;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.memory.Span;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * At most one bucket of one worker's shard, as this worker has it in the caller's tensors. Between
 * its runs lies padding, whose value nobody reads.
 */
record Parcel(List<Run> runs) {
  /**
   * Consecutive elements of one tensor.
   *
   * @param memory null for a gradient that this worker lacks, which counts as zero
   */
  record Run(long offset, long size, @Nullable Span memory) {
    long end() {
      return offset + size;
    }

    /** Returns this run's place in a span that holds its whole parcel. */
    Span in(Span packed) {
      return packed.slice(offset, size);
    }
  }

  boolean isEmpty() {
    return runs.isEmpty();
  }

  /** Returns the elements up to the last run's end, which is the same on every worker. */
  long size() {
    return isEmpty() ? 0 : runs.getLast().end();
  }

  /** Returns the caller's own memory if it can travel as it is, and otherwise null. */
  @Nullable Span direct(DType type) {
    Span only = runs.size() == 1 && runs.getFirst().offset() == 0 ? runs.getFirst().memory() : null;
    return only != null && only.type() == type && only.memory().isNative() ? only : null;
  }

  /** Copies the runs to their places in {@code packed}, converted to its type. */
  void pack(Backend backend, Span packed, long stream) {
    for (Run run : runs) {
      if (run.memory() == null) {
        backend.clear(run.in(packed), stream);
      } else {
        backend.copy(run.memory(), run.in(packed), stream);
      }
    }
  }

  void unpack(Backend backend, Span packed, long stream) {
    for (Run run : runs) {
      if (run.memory() != null) {
        backend.copy(run.in(packed), run.memory(), stream);
      }
    }
  }
}
