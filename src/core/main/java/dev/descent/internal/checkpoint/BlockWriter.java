package dev.descent.internal.checkpoint;

import static java.nio.ByteOrder.LITTLE_ENDIAN;

import dev.descent.DType;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.function.ObjLongConsumer;
import org.jspecify.annotations.Nullable;

/** Writes a safetensors file block by block. A checkpoint then gets the blocks' checksums. */
final class BlockWriter {
  /**
   * A tensor to write.
   *
   * @param source fills a run of whole elements, of at most a block, given its offset in bytes
   */
  record Item(String key, DType type, List<Long> shape, ObjLongConsumer<MemorySegment> source) {
    long bytes() {
      return TensorEntry.elements(shape) * type.bytes();
    }
  }

  /**
   * From this much data on, the header is padded to whole blocks, which adds under 1% to the file.
   * Linux then caches each block in one large page, and a save takes about a fifth less time.
   */
  static final long ALIGNED_FROM_BYTES = 128L * BlockChecksums.BYTES;

  private final FileChannel channel;
  private final BackgroundFsync sync;
  private final MemorySegment block;
  private final @Nullable ByteBuffer checksums;
  private long used;

  private BlockWriter(
      FileChannel channel, BackgroundFsync sync, @Nullable TensorEntry table, Arena arena) {
    this.channel = channel;
    this.sync = sync;
    block = arena.allocate(BlockChecksums.BYTES, 64);
    checksums =
        table == null ? null : arena.allocate(table.size()).asByteBuffer().order(LITTLE_ENDIAN);
  }

  static void write(FileChannel channel, Map<String, String> metadata, List<Item> items)
      throws IOException {
    // With the widest types first, every element is aligned, and none straddles two blocks.
    List<Item> ordered =
        items.stream().sorted(Comparator.comparingInt(item -> -item.type().bytes())).toList();
    List<TensorEntry> entries = new ArrayList<>();
    long dataBytes = 0;
    for (Item item : ordered) {
      long end = dataBytes + item.bytes();
      entries.add(new TensorEntry(item.key(), item.type(), item.shape(), dataBytes, end));
      dataBytes = end;
    }
    TensorEntry table = Manifest.isPresent(metadata) ? BlockChecksums.table(dataBytes) : null;
    if (table != null) {
      entries.add(table);
    }
    int alignment = dataBytes < ALIGNED_FROM_BYTES ? Long.BYTES : BlockChecksums.BYTES;
    MemorySegment header = MemorySegment.ofArray(new Header(metadata, entries).encode(alignment));
    try (Arena arena = Arena.ofConfined();
        BackgroundFsync sync = new BackgroundFsync(channel)) {
      BlockWriter out = new BlockWriter(channel, sync, table, arena);
      out.writeSummed(header);
      for (Item item : ordered) {
        out.append(item);
      }
      out.finish();
    }
  }

  private void append(Item item) throws IOException {
    for (long done = 0, bytes = item.bytes(); done < bytes; ) {
      long run = Math.min(bytes - done, BlockChecksums.BYTES - used);
      item.source().accept(block.asSlice(used, run), done);
      done += run;
      used += run;
      if (used == BlockChecksums.BYTES) {
        flush();
      }
    }
  }

  private void finish() throws IOException {
    if (used > 0) {
      flush();
    }
    if (checksums != null) {
      write(checksums.flip());
    }
  }

  private void flush() throws IOException {
    writeSummed(block.asSlice(0, used));
    used = 0;
  }

  private void writeSummed(MemorySegment bytes) throws IOException {
    if (checksums != null) {
      checksums.putInt(BlockChecksums.checksum(bytes));
    }
    write(bytes.asByteBuffer());
  }

  private void write(ByteBuffer bytes) throws IOException {
    while (bytes.hasRemaining()) {
      sync.wrote(channel.write(bytes));
    }
  }
}
