package dev.descent.internal.checkpoint;

import dev.descent.DType;

/** A run of elements of one tensor in one file. */
record FileRange(SafetensorsFile file, TensorEntry entry, long first, long size) {
  /** Makes the range of a whole tensor. */
  FileRange(SafetensorsFile file, TensorEntry entry) {
    this(file, entry, 0, entry.size());
  }

  FileRange slice(long offset, long count) {
    return new FileRange(file, entry, first + offset, count);
  }

  DType type() {
    return entry.type();
  }

  /** Returns where the run starts in the file's data. */
  long offset() {
    return entry.start() + first * type().bytes();
  }

  long bytes() {
    return size * type().bytes();
  }
}
