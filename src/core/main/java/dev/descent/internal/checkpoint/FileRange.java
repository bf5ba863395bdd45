package dev.descent.internal.checkpoint;

import dev.descent.DType;

/** A run of elements of one tensor in one file. */
record FileRange(CheckpointFile file, TensorEntry entry, long first, long size) {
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
