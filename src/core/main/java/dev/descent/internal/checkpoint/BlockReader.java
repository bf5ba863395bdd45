package dev.descent.internal.checkpoint;

import dev.descent.internal.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.function.ObjLongConsumer;
import org.jspecify.annotations.Nullable;

/** One thread's window on checkpoint files. Ranges that follow each other share each read. */
final class BlockReader implements AutoCloseable {
  /** From this size a read of its own, with no copy through the window, is the faster. */
  private static final long DIRECT_BYTES = 32 << 10;

  private final Arena arena = Arena.ofConfined();

  /** Another writer's elements may be unaligned, so the last one may reach past the block. */
  private final MemorySegment window = arena.allocate(Blocks.BYTES + Long.BYTES, 64);

  private final boolean verifies;
  private MemorySegment stage = MemorySegment.NULL;
  private @Nullable CheckpointFile file;
  private long start;

  BlockReader(boolean verifies) {
    this.verifies = verifies;
  }

  /** Shows {@code visitor} each run of a range, with the index in the range at which it starts. */
  void read(Range range, ObjLongConsumer<Span> visitor) {
    int width = range.type().bytes();
    try {
      for (long done = 0; done < range.size(); ) {
        long offset = range.offset() + done * width;
        moveTo(range.file(), offset - offset % Blocks.BYTES);
        long inBlock = Math.ceilDiv(start + Blocks.BYTES - offset, width);
        long count = Math.min(range.size() - done, inBlock);
        visitor.accept(new Span(window.asSlice(offset - start, count * width), range.type()), done);
        done += count;
      }
    } catch (Refusal refusal) {
      throw refusal.ofLoading(range.file().path());
    }
  }

  /** Fills host memory, which has the range's size. */
  void read(Range range, Span target) {
    if (!verifies && range.bytes() >= DIRECT_BYTES && target.memory().isNative()) {
      range.file().read(range.offset(), target.memory());
    } else {
      read(range, (run, at) -> target.slice(at, run.size()).memory().copyFrom(run.memory()));
    }
  }

  /** Returns a move's range in host memory that is good until the next call. */
  Span fetch(Range range) {
    if (stage.byteSize() < range.bytes()) {
      stage = arena.allocate(Long.highestOneBit(2 * range.bytes() - 1), Long.BYTES);
    }
    Span all = new Span(stage.asSlice(0, range.bytes()), range.type());
    read(range, all);
    return all;
  }

  @Override
  public void close() {
    arena.close();
  }

  private void moveTo(CheckpointFile next, long blockStart) {
    if (next.equals(file) && blockStart == start) {
      return;
    }
    file = null;
    long left = next.dataBytes() - blockStart;
    next.read(blockStart, window.asSlice(0, Math.min(left, window.byteSize())));
    if (verifies) {
      next.verify(blockStart, window.asSlice(0, Math.min(left, Blocks.BYTES)));
    }
    file = next;
    start = blockStart;
  }
}
