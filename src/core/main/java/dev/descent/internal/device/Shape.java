package dev.descent.internal.device;

import dev.descent.DType;
import java.util.Arrays;

/** A checked list of extents, with their product. */
final class Shape {
  private final long[] extents;
  private final long size;

  private Shape(long[] extents, long size) {
    this.extents = extents;
    this.size = size;
  }

  static Shape of(long... given) {
    long[] extents = given.clone();
    long size = 1;
    for (long extent : extents) {
      if (extent < 0) {
        throw refuse(extents, "a negative extent");
      }
      size = extent == 0 ? 0 : size;
    }
    for (long extent : extents) {
      if (size != 0 && extent > Long.MAX_VALUE / Long.BYTES / size) {
        throw refuse(extents, "more than 2^60 elements");
      }
      size *= extent;
    }
    return new Shape(extents, size);
  }

  long size() {
    return size;
  }

  long bytes(DType type) {
    return size * type.bytes();
  }

  long[] toArray() {
    return extents.clone();
  }

  @Override
  public String toString() {
    return Arrays.toString(extents);
  }

  private static IllegalArgumentException refuse(long[] extents, String fault) {
    return new IllegalArgumentException("The shape " + Arrays.toString(extents) + " has " + fault);
  }
}
