package dev.descent.distributed.internal.collectives;

import dev.descent.DType;
import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;

/**
 * Consecutive elements of one tensor in a bucket.
 *
 * @param tensor its index, as {@link TensorAccess} takes it
 * @param first the first element's index in the whole tensor
 * @param firstInPiece its index in the owner's piece of the tensor
 * @param type what the elements travel as
 * @param offset where they start in the bucket, in bytes
 */
public record Run(int tensor, long first, long firstInPiece, long size, DType type, long offset) {
  /** Returns the offset of the byte after the last. */
  public long end() {
    return offset + size * type.bytes();
  }

  public Span inBucket(MemorySegment bucket) {
    return new Span(bucket.asSlice(offset, size * type.bytes()), type);
  }

  public Span inTensor(Span whole) {
    return whole.slice(first, size);
  }

  public Span inPiece(Span piece) {
    return piece.slice(firstInPiece, size);
  }
}
