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
import java.util.List;
import java.util.Map;

/**
 * An open safetensors file, a checkpoint or any other, whose header has been verified. Any thread
 * may read its data.
 */
final class SafetensorsFile implements AutoCloseable {
  private final Path path;
  private final int number;
  private final BasicFileAttributes attributes;
  private final FileChannel channel;
  private final long dataStart;
  private final long dataBytes;

  /** The table of checksums, at 16 KiB for each GiB of data. Empty if the file has none. */
  private final MemorySegment checksums;

  private final Map<String, String> metadata;
  private final List<TensorEntry> entries;
  private final int headerChecksum;

  private SafetensorsFile(
      Path path, int number, BasicFileAttributes attributes, FileChannel channel)
      throws IOException {
    this.number = number;
    this.attributes = attributes;
    this.path = path;
    this.channel = channel;
    byte[] start = readHeader(channel.size());
    dataStart = start.length;
    long rest = channel.size() - dataStart;
    Header header = Header.parse(ByteBuffer.wrap(start).position(Long.BYTES), rest);
    metadata = header.metadata();
    if (isCheckpoint()) {
      Manifest.checkVersion(metadata);
    }
    boolean checksummed = isCheckpoint() && Manifest.hasChecksums(metadata);
    dataBytes = checksummed ? findTable(header.entries()).start() : rest;
    entries = header.entries().subList(0, header.entries().size() - (checksummed ? 1 : 0));
    checksums = MemorySegment.ofArray(new byte[Math.toIntExact(rest - dataBytes)]);
    readFully(dataStart + dataBytes, checksums);
    headerChecksum = BlockChecksums.checksum(MemorySegment.ofArray(start));
    if (!matches(0, headerChecksum)) {
      throw new BadCheckpointException("it is corrupted: its header does not match its checksum");
    }
  }

  /** Opens one of a load's files, whose index among them is {@code number}. */
  static SafetensorsFile open(Path path, int number) {
    try {
      BasicFileAttributes attributes = Files.readAttributes(path, BasicFileAttributes.class);
      if (!attributes.isRegularFile()) {
        throw new BadCheckpointException("it is not a regular file");
      }
      FileChannel channel = FileChannel.open(path);
      try {
        return new SafetensorsFile(path, number, attributes, channel);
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

  boolean isCheckpoint() {
    return Manifest.isPresent(metadata);
  }

  Map<String, String> metadata() {
    return metadata;
  }

  /** Returns the tensors in the order of their data, without the checksums. */
  List<TensorEntry> entries() {
    return entries;
  }

  /**
   * Describes the content, for workers to check that they see the same file. It covers all of a
   * checkpoint. Of a file without checksums, it covers the header and the end of the data.
   */
  String fingerprint() {
    MemorySegment sample = checksums;
    if (sample.byteSize() == 0) {
      sample = MemorySegment.ofArray(new byte[(int) Math.min(dataBytes, BlockChecksums.BYTES)]);
      read(dataBytes - sample.byteSize(), sample);
    }
    return "a file whose content hashes to %08x%08x"
        .formatted(headerChecksum, BlockChecksums.checksum(sample));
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
    if (!matches(1 + offset / BlockChecksums.BYTES, BlockChecksums.checksum(block))) {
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

  private boolean matches(long index, int checksum) {
    return checksums.byteSize() == 0 || checksums.getAtIndex(JAVA_INT_UNALIGNED, index) == checksum;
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

  static UncheckedIOException failure(Path path, IOException e) {
    return new UncheckedIOException("Cannot load " + path + ": " + e, e);
  }
}
