package dev.descent;

/** The type of a tensor's elements. The names are those of the safetensors format. */
public enum DType {
  /** IEEE single precision. */
  F32(4),
  /** Brain float: the upper half of an {@link #F32}. */
  BF16(2),
  /** IEEE half precision. */
  F16(2),
  /** IEEE double precision, for the solvers. */
  F64(8),
  /** A signed byte, in compact state. */
  I8(1),
  /** An unsigned byte, in compact state. */
  U8(1),
  /** A signed 16-bit integer: the part of a master weight that {@link #BF16} lacks. */
  I16(2),
  /** A signed 32-bit integer, for row indices and the scales of compact state. */
  I32(4),
  /** A signed 64-bit integer, for row indices. */
  I64(8);

  private final int bytes;

  DType(int bytes) {
    this.bytes = bytes;
  }

  /** Returns the size of one element in bytes. */
  public int bytes() {
    return bytes;
  }

  /** Returns whether this is a floating-point type. */
  public boolean isFloating() {
    return this == F32 || this == BF16 || this == F16 || this == F64;
  }
}
