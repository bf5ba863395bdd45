package dev.descent.internal.memory;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import dev.descent.DType;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * Typed elements in a back end's memory. On CUDA the segment holds a device address, and the
 * methods that read or write elements must not be called.
 */
public record Span(MemorySegment memory, DType type) {
  /** Allocates zero-filled host memory. */
  public static Span allocate(Arena arena, DType type, long size) {
    return new Span(arena.allocate(size * type.bytes(), Long.BYTES), type);
  }

  public long size() {
    return memory.byteSize() / type.bytes();
  }

  public long address() {
    return memory.address();
  }

  public Span slice(long offset, long count) {
    return new Span(memory.asSlice(offset * type.bytes(), count * type.bytes()), type);
  }

  /** Fills {@code target}, which has as many elements, rounding to nearest even. */
  public void convertTo(Span target) {
    for (long i = 0, size = size(); i < size; i++) {
      target.set(i, get(i));
    }
  }

  public double get(long i) {
    return switch (type) {
      case F32 -> memory.getAtIndex(JAVA_FLOAT_UNALIGNED, i);
      case F64 -> memory.getAtIndex(JAVA_DOUBLE_UNALIGNED, i);
      case BF16 -> Float.intBitsToFloat(memory.getAtIndex(JAVA_SHORT_UNALIGNED, i) << 16);
      case F16 -> Float.float16ToFloat(memory.getAtIndex(JAVA_SHORT_UNALIGNED, i));
      case I8 -> memory.get(JAVA_BYTE, i);
      case U8 -> Byte.toUnsignedInt(memory.get(JAVA_BYTE, i));
      case I16 -> memory.getAtIndex(JAVA_SHORT_UNALIGNED, i);
      case I32 -> memory.getAtIndex(JAVA_INT_UNALIGNED, i);
      case I64 -> (double) memory.getAtIndex(JAVA_LONG_UNALIGNED, i);
    };
  }

  /** Stores a value. An integer type refuses one that it cannot hold exactly. */
  public void set(long i, double value) {
    switch (type) {
      case F32 -> memory.setAtIndex(JAVA_FLOAT_UNALIGNED, i, (float) value);
      case F64 -> memory.setAtIndex(JAVA_DOUBLE_UNALIGNED, i, value);
      case BF16 -> memory.setAtIndex(JAVA_SHORT_UNALIGNED, i, toBfloat16((float) value));
      case F16 -> memory.setAtIndex(JAVA_SHORT_UNALIGNED, i, Float.floatToFloat16((float) value));
      case I8, U8 -> memory.set(JAVA_BYTE, i, (byte) whole(value));
      case I16 -> memory.setAtIndex(JAVA_SHORT_UNALIGNED, i, (short) whole(value));
      case I32 -> memory.setAtIndex(JAVA_INT_UNALIGNED, i, (int) whole(value));
      case I64 -> memory.setAtIndex(JAVA_LONG_UNALIGNED, i, whole(value));
    }
  }

  private long whole(double value) {
    double count = Math.scalb(1.0, Byte.SIZE * type.bytes());
    double lowest = type == DType.U8 ? 0 : -count / 2;
    if (value != Math.rint(value) || value < lowest || value >= lowest + count) {
      throw new IllegalArgumentException(type + " cannot hold the value " + value);
    }
    return (long) value;
  }

  /** Rounds to nearest even. */
  public static short toBfloat16(float value) {
    int bits = Float.floatToIntBits(value); // Every NaN becomes one that survives the rounding.
    return (short) ((bits + 0x7fff + ((bits >>> 16) & 1)) >>> 16);
  }
}
