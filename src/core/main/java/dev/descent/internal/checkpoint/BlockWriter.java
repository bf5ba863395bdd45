package dev.descent.internal.checkpoint;

import static java.nio.ByteOrder.LITTLE_ENDIAN;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.function.ObjLongConsumer;

/** Writes a file block by block, and then the blocks' checksums. */
final class BlockWriter implements AutoCloseable {
  private final FileChannel channel;
  private final BackgroundFsync sync;
  private final MemorySegment block;
  private final ByteBuffer checksums;
  private long used;

  BlockWriter(FileChannel channel, TensorEntry table, Arena arena) {
    this.channel = channel;
    sync = new BackgroundFsync(channel);
    block = arena.allocate(BlockChecksums.BYTES, 64);
    checksums = arena.allocate(table.size()).asByteBuffer().order(LITTLE_ENDIAN);
  }

  /** Must be called before {@link #append}. */
  void writeHeader(MemorySegment header) throws IOException {
    writeSummed(header);
  }

  /**
   * Appends bytes. For each block, {@code source} gets the memory to fill and its offset in those
   * bytes.
   */
  void append(long bytes, ObjLongConsumer<MemorySegment> source) throws IOException {
    for (long done = 0; done < bytes; ) {
      long run = Math.min(bytes - done, BlockChecksums.BYTES - used);
      source.accept(block.asSlice(used, run), done);
      done += run;
      used += run;
      if (used == BlockChecksums.BYTES) {
        flush();
      }
    }
  }

  void finish() throws IOException {
    if (used > 0) {
      flush();
    }
    write(checksums.flip());
  }

  @Override
  public void close() throws IOException {
    sync.close();
  }

  private void flush() throws IOException {
    writeSummed(block.asSlice(0, used));
    used = 0;
  }

  private void writeSummed(MemorySegment bytes) throws IOException {
    checksums.putInt(BlockChecksums.checksum(bytes));
    write(bytes.asByteBuffer());
  }

  private void write(ByteBuffer bytes) throws IOException {
    while (bytes.hasRemaining()) {
      sync.wrote(channel.write(bytes));
    }
  }
}
