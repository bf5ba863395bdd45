package dev.descent.cli.data;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.zip.GZIPInputStream;
import java.util.zip.ZipException;

/** The contents of an IDX file of unsigned bytes: {@code count} items of the same shape. */
@SuppressWarnings("ArrayRecordComponent") // It is handed on at once, and never compared.
record Idx(int count, List<Long> shape, byte[] values) {
  private static final int UNSIGNED_BYTES = 0x08;
  private static final int MAX_VALUES = 2_000_000_000;
  private static final int BUFFER = 1 << 16;

  /** Reads a file, gzipped or not. An exception's message is worded to follow the file's name. */
  static Idx read(InputStream file) throws IOException {
    // Twice, because some servers gzip a .gz file again and some browsers save it that way.
    try (DataInputStream in = new DataInputStream(unzipped(unzipped(file)))) {
      return parse(in);
    } catch (EOFException e) {
      throw new IOException("it is truncated", e);
    } catch (ZipException e) {
      throw new IOException("its gzip data is damaged (" + e.getMessage() + ")", e);
    }
  }

  int width() {
    return values.length / count;
  }

  private static InputStream unzipped(InputStream source) throws IOException {
    InputStream in = new BufferedInputStream(source, BUFFER);
    in.mark(2);
    boolean gzipped = (in.read() | in.read() << 8) == GZIPInputStream.GZIP_MAGIC;
    in.reset();
    return gzipped ? new GZIPInputStream(in, BUFFER) : in;
  }

  private static Idx parse(DataInputStream in) throws IOException {
    int magic = in.readInt();
    int axes = magic & 0xff;
    if (magic >>> 8 != UNSIGNED_BYTES || axes == 0) {
      throw new IOException(
          "it is not an IDX file of unsigned bytes (it starts with %s, not 00000801 or 00000803)"
              .formatted(HexFormat.of().toHexDigits(magic)));
    }
    long count = Integer.toUnsignedLong(in.readInt());
    double size = (double) count;
    List<Long> shape = new ArrayList<>();
    for (int axis = 1; axis < axes; axis++) {
      shape.add(Integer.toUnsignedLong(in.readInt()));
      size *= shape.getLast();
    }
    if (count == 0 || shape.contains(0L)) {
      throw new IOException(
          "it is empty: its header says %d items of the shape %s".formatted(count, shape));
    }
    if (size > MAX_VALUES) {
      throw new IOException(
          "its header promises %.3g values; there must be from 1 to %,d"
              .formatted(size, MAX_VALUES));
    }
    // This grows with what the file really holds, whatever the header promises.
    byte[] values = in.readNBytes((int) size);
    if (values.length < size) {
      throw new IOException(
          "it is truncated: its header promises %,.0f values, and it holds %,d"
              .formatted(size, values.length));
    }
    // Reading to the end also verifies gzip's checksum.
    if (in.read() >= 0) {
      throw new IOException(
          "it holds more than the %,d values that its header promises".formatted(values.length));
    }
    return new Idx((int) count, shape, values);
  }
}
