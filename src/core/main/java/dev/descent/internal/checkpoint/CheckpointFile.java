package dev.descent.internal.checkpoint;

import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** An open checkpoint whose header has been verified. Any thread may read its data. */
final class CheckpointFile implements AutoCloseable {
  private final Path path;
  private final int number;
  private final BasicFileAttributes attributes;
  private final FileChannel channel;
  private final long dataStart;
  private final long dataBytes;

  /** The table of checksums, at 16 KiB for each GiB of data. Empty if the file has none. */
  private final MemorySegment checksums;

  private final Manifest manifest;
  private final Set<String> frozen;

  /** By parameter, and then by buffer. */
  private final Map<String, Map<String, TensorEntry>> tensors = new HashMap<>();

  private CheckpointFile(Path path, int number, BasicFileAttributes attributes, FileChannel channel)
      throws IOException {
    this.number = number;
    this.attributes = attributes;
    this.path = path;
    this.channel = channel;
    byte[] start = readHeader(channel.size());
    dataStart = start.length;
    long rest = channel.size() - dataStart;
    Header header = Header.parse(ByteBuffer.wrap(start).position(Long.BYTES), rest);
    Manifest.checkVersion(header.metadata());
    boolean checksummed = Manifest.hasChecksums(header.metadata());
    List<TensorEntry> entries = header.entries();
    dataBytes = checksummed ? findTable(entries).start() : rest;
    checksums = MemorySegment.ofArray(new byte[Math.toIntExact(rest - dataBytes)]);
    readFully(dataStart + dataBytes, checksums);
    if (!matches(0, MemorySegment.ofArray(start))) {
      throw new BadCheckpointException("it is corrupted: its header does not match its checksum");
    }
    manifest = Manifest.decode(header.metadata());
    frozen = Manifest.frozen(header.metadata());
    manifest.pieces().forEach(piece -> tensors.put(piece.name(), new HashMap<>()));
    entries.subList(0, entries.size() - (checksummed ? 1 : 0)).forEach(this::index);
  }

  /** Opens one of a checkpoint's files, whose index among them is {@code number}. */
  static CheckpointFile open(Path path, int number) {
    try {
      BasicFileAttributes attributes = Files.readAttributes(path, BasicFileAttributes.class);
      if (attributes.isDirectory()) {
        throw new BadCheckpointException(
            "it is a folder, not a regular file. A folder that workers have saved needs a sharded"
                + " optimizer, of one worker or more, or ShardedOptimizer.loadInto");
      }
      if (!attributes.isRegularFile()) {
        throw new BadCheckpointException("it is not a regular file");
      }
      FileChannel channel = FileChannel.open(path);
      try {
        return new CheckpointFile(path, number, attributes, channel);
      } catch (IOException | RuntimeException | Error e) {
        channel.close();
        throw e;
      }
    } catch (BadCheckpointException rejection) {
      throw rejection.ofLoading(path);
    } catch (IOException e) {
      throw failure(path, e);
    }
  }

  Path path() {
    return path;
  }

  int number() {
    return number;
  }

  Manifest manifest() {
    return manifest;
  }

  /** Returns whether a parameter was frozen, so that either side of a load may lack it. */
  boolean wasFrozen(String name) {
    return frozen.contains(name);
  }

  /** Returns a piece's tensors by the names of their buffers. */
  Map<String, TensorEntry> tensors(Piece piece) {
    return tensors.getOrDefault(piece.name(), Map.of());
  }

  /** Returns the size of the data, less the checksums. */
  long dataBytes() {
    return dataBytes;
  }

  /** Fills {@code target} from an offset in the data. */
  void read(long offset, MemorySegment target) {
    readFully(dataStart + offset, target);
  }

  /** Throws unless the block that was read from {@code offset} matches its checksum. */
  void verify(long offset, MemorySegment block) {
    if (!matches(1 + offset / BlockChecksums.BYTES, block)) {
      long first = dataStart + offset;
      throw new BadCheckpointException(
          "it is corrupted: bytes %d to %d do not match their checksum"
              .formatted(first, first + block.byteSize()));
    }
  }

  /**
   * Returns whether the open file has been modified in place. Renaming or deleting it does not
   * count.
   */
  boolean wasModified() {
    try {
      BasicFileAttributes now = Files.readAttributes(path, BasicFileAttributes.class);
      return now.fileKey() != null
          && now.fileKey().equals(attributes.fileKey())
          && !now.lastModifiedTime().equals(attributes.lastModifiedTime());
    } catch (NoSuchFileException _) {
      return false;
    } catch (IOException e) {
      throw failure(path, e);
    }
  }

  @Override
  public void close() {
    try {
      channel.close();
    } catch (IOException e) {
      throw failure(path, e);
    }
  }

  private byte[] readHeader(long fileBytes) {
    MemorySegment length = MemorySegment.ofArray(new byte[Long.BYTES]);
    readFully(0, length);
    int jsonBytes = Header.checkLength(length.get(JAVA_LONG_UNALIGNED, 0), fileBytes);
    byte[] start = new byte[Long.BYTES + jsonBytes];
    readFully(0, MemorySegment.ofArray(start));
    return start;
  }

  private static TensorEntry findTable(List<TensorEntry> entries) {
    TensorEntry last = entries.isEmpty() ? null : entries.getLast();
    if (last == null || !last.equals(BlockChecksums.table(last.start()))) {
      throw new BadCheckpointException(
          "it is corrupted, or another program has rewritten it: it does not end with its"
              + " checksums");
    }
    return last;
  }

  private void index(TensorEntry entry) {
    int slash = entry.key().indexOf('/');
    Map<String, TensorEntry> buffers =
        slash < 0 ? null : tensors.get(entry.key().substring(slash + 1));
    if (buffers == null) {
      throw new BadCheckpointException(
          "the tensor " + BadCheckpointException.quote(entry.key()) + " belongs to no parameter");
    }
    buffers.put(entry.key().substring(0, slash), entry);
  }

  private boolean matches(long index, MemorySegment bytes) {
    return checksums.byteSize() == 0
        || checksums.getAtIndex(JAVA_INT_UNALIGNED, index) == BlockChecksums.checksum(bytes);
  }

  private void readFully(long position, MemorySegment target) {
    ByteBuffer buffer = target.asByteBuffer();
    try {
      while (buffer.hasRemaining()) {
        if (channel.read(buffer, position + buffer.position()) < 0) {
          throw new BadCheckpointException(
              "it is truncated: it has only " + channel.size() + " bytes");
        }
      }
    } catch (IOException e) {
      throw failure(path, e);
    }
  }

  private static UncheckedIOException failure(Path path, IOException e) {
    return new UncheckedIOException("Cannot load " + path + ": " + e, e);
  }
}
