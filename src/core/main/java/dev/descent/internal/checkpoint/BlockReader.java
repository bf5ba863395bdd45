package dev.descent.internal.checkpoint;

import dev.descent.internal.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.function.ObjLongConsumer;
import org.jspecify.annotations.Nullable;

/** One thread's buffered reader of checkpoint files. Consecutive ranges share a block's read. */
final class BlockReader implements AutoCloseable {
  /**
   * From this size on, reading straight into the target is faster than copying through the buffer.
   */
  private static final long DIRECT_BYTES = 32 << 10;

  private final Arena arena = Arena.ofConfined();

  /** Another writer's elements may be unaligned, so the last one may reach past the block. */
  private final MemorySegment buffer = arena.allocate(BlockChecksums.BYTES + Long.BYTES, 64);

  private final boolean verifies;
  private final WeightCodec codec = new WeightCodec();
  private MemorySegment stage = MemorySegment.NULL;
  private @Nullable SafetensorsFile file;
  private long start;

  BlockReader(boolean verifies) {
    this.verifies = verifies;
  }

  /**
   * Calls {@code visitor} with each block's part of a range, and that part's offset in the range.
   */
  void read(FileRange range, ObjLongConsumer<Span> visitor) {
    int width = range.type().bytes();
    try {
      for (long done = 0; done < range.size(); ) {
        long offset = range.offset() + done * width;
        moveTo(range.file(), offset - offset % BlockChecksums.BYTES);
        long inBlock = Math.ceilDiv(start + BlockChecksums.BYTES - offset, width);
        long count = Math.min(range.size() - done, inBlock);
        visitor.accept(new Span(buffer.asSlice(offset - start, count * width), range.type()), done);
        done += count;
      }
    } catch (BadCheckpointException rejection) {
      throw rejection.ofLoading(range.file().path());
    }
  }

  /** Fills host memory, which has the range's size. */
  void read(FileRange range, Span target) {
    if (!verifies && range.bytes() >= DIRECT_BYTES && target.memory().isNative()) {
      range.file().read(range.offset(), target.memory());
    } else {
      read(range, (run, at) -> target.slice(at, run.size()).memory().copyFrom(run.memory()));
    }
  }

  /** Reads a range into host memory that is valid until the next call. */
  Span fetch(FileRange range) {
    Span all = stage(range);
    read(range, all);
    return all;
  }

  /**
   * As {@link #fetch}, but it reads the range alone and verifies nothing. Use it to alternate
   * between distant ranges, each of which would otherwise read its whole block.
   */
  Span fetchUnbuffered(FileRange range) {
    Span all = stage(range);
    range.file().read(range.offset(), all.memory());
    return all;
  }

  /** Returns this thread's converter of weights. */
  WeightCodec codec() {
    return codec;
  }

  @Override
  public void close() {
    arena.close();
  }

  private Span stage(FileRange range) {
    if (stage.byteSize() < range.bytes()) {
      stage = arena.allocate(Long.highestOneBit(2 * range.bytes() - 1), Long.BYTES);
    }
    return new Span(stage.asSlice(0, range.bytes()), range.type());
  }

  private void moveTo(SafetensorsFile next, long blockStart) {
    if (next.equals(file) && blockStart == start) {
      return;
    }
    file = null;
    long left = next.dataBytes() - blockStart;
    next.read(blockStart, buffer.asSlice(0, Math.min(left, buffer.byteSize())));
    if (verifies) {
      next.verify(blockStart, buffer.asSlice(0, Math.min(left, BlockChecksums.BYTES)));
    }
    file = next;
    start = blockStart;
  }
}
