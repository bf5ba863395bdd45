package dev.descent.distributed.internal.collectives;

import dev.descent.internal.backend.Backend;
import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** The runs that travel to or from one owner at a time. Nobody reads the padding between them. */
public record Bucket(List<Run> runs) {
  static final Bucket EMPTY = new Bucket(List.of());

  /** From this size on, a message of its own costs a run less than a copy. */
  private static final long LARGE_RUN_BYTES = 64 << 10;

  /** Returns the offset of the byte after the last run. */
  public long end() {
    return runs.isEmpty() ? 0 : runs.getLast().end();
  }

  /** Copies the runs to their places in a bucket's memory. A tensor that is absent gives zeros. */
  public void pack(TensorAccess tensors, MemorySegment memory, Backend backend, long stream) {
    for (Run run : runs) {
      Span tensor = tensors.get(run.tensor());
      if (tensor == null) {
        backend.clear(run.inBucket(memory), stream);
      } else {
        backend.copy(run.inTensor(tensor), run.inBucket(memory), stream);
      }
    }
  }

  public void unpack(MemorySegment memory, TensorAccess tensors, Backend backend, long stream) {
    for (Run run : runs) {
      Span tensor = Objects.requireNonNull(tensors.get(run.tensor()));
      backend.copy(run.inBucket(memory), run.inTensor(tensor), stream);
    }
  }

  /** Splits the bucket into each large run alone, and the small runs between them together. */
  List<Bucket> messages() {
    List<Bucket> messages = new ArrayList<>();
    int start = 0;
    for (int end = 1; end <= runs.size(); end++) {
      if (end == runs.size() || isLarge(runs.get(end - 1)) || isLarge(runs.get(end))) {
        messages.add(new Bucket(runs.subList(start, end)));
        start = end;
      }
    }
    return messages;
  }

  /** Returns the part of a bucket's memory from the first of these runs to the last. */
  MemorySegment within(MemorySegment memory) {
    long start = runs.getFirst().offset();
    return memory.asSlice(start, end() - start);
  }

  private static boolean isLarge(Run run) {
    return run.end() - run.offset() >= LARGE_RUN_BYTES;
  }
}
