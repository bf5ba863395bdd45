package dev.descent.internal.checkpoint;

import dev.descent.DType;
import java.util.List;

/**
 * One tensor of a safetensors file.
 *
 * @param dtype the name of its type in the file
 * @param type U8 for a type that Descent lacks, such as BOOL or F8_E4M3
 * @param start the offset of its first byte from the end of the header
 * @param end the offset just past its last byte
 */
record TensorEntry(String key, String dtype, DType type, List<Long> shape, long start, long end) {
  static final int MAX_RANK = 1024;

  private static final long MAX_ELEMENTS = Long.MAX_VALUE / Long.BYTES;

  TensorEntry {
    if (shape.size() > MAX_RANK) {
      throw new BadCheckpointException(
          "the tensor " + BadCheckpointException.quote(key) + " has over " + MAX_RANK + " axes");
    }
    long bytes = elements(shape) * type.bytes();
    if (end < start || (end - start != bytes && isReadable(dtype, type))) {
      throw Json.malformed(
          "the tensor %s needs %d bytes, but has %d"
              .formatted(BadCheckpointException.quote(key), bytes, end - start));
    }
  }

  TensorEntry(String key, DType type, List<Long> shape, long start, long end) {
    this(key, type.name(), type, shape, start, end);
  }

  boolean hasKnownType() {
    return dtype.equals(type.name());
  }

  /** Returns whether each element is one of {@link #type}. A file may hold others, unused. */
  boolean isReadable() {
    return isReadable(dtype, type);
  }

  private static boolean isReadable(String dtype, DType type) {
    return dtype.equals(type.name()) || dtype.equals("BOOL");
  }

  long size() {
    return (end - start) / type.bytes();
  }

  static long elements(List<Long> shape) {
    if (shape.contains(0L)) {
      return 0;
    }
    long size = 1;
    for (long extent : shape) {
      if (extent > MAX_ELEMENTS / size) {
        throw Json.malformed("a shape has more than 2^60 elements");
      }
      size *= extent;
    }
    return size;
  }
}
