package dev.descent.internal.checkpoint;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import dev.descent.DType;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.CompactCode;
import java.lang.foreign.MemorySegment;

/** Fast scans of tensor data for NaN, infinity and other invalid values. */
final class ValueChecks {
  /** Throws if some values, which are part of the tensor {@code key}, are not valid for it. */
  interface Check {
    void require(Span values, String key);
  }

  private ValueChecks() {}

  /**
   * Throws unless every value is finite. The values are part of the tensor {@code key}, in host
   * memory. An I32 tensor holds the scales of compact state, which must be valid.
   */
  static void require(Span values, String key) {
    if (values.type().isFloating() && reaches(values, infinity(values.type()))) {
      throw new BadCheckpointException(
          "the tensor " + BadCheckpointException.quote(key) + " holds a NaN or an infinity");
    }
    if (values.type() == DType.I32) {
      for (long i = 0; i < values.size(); i++) {
        if (!CompactCode.isScale(values.memory().getAtIndex(JAVA_INT_UNALIGNED, i))) {
          throw new BadCheckpointException(
              "the tensor " + BadCheckpointException.quote(key) + " holds an impossible scale");
        }
      }
    }
  }

  /**
   * As {@link #require}, and refuses a negative element in a state such as a second moment, or in
   * the scales of format 1.
   */
  static void requireNonNegative(Span values, String key) {
    boolean isFloating = values.type().isFloating();
    if (isFloating && !reaches(values, infinity(values.type()), true)) {
      return;
    }
    require(values, key);
    for (long i = 0; isFloating && i < values.size(); i++) { // A sign bit may belong to −0.
      if (values.get(i) < 0) {
        throw new BadCheckpointException(
            "the tensor "
                + BadCheckpointException.quote(key)
                + " holds a negative value, which that state cannot have");
      }
    }
  }

  /** Throws unless every value is finite, and stays so when it is rounded to {@code target}. */
  static void requireFit(Span values, String key, DType target) {
    double overflow =
        switch (target) {
          case F16 -> 65520;
          case BF16 -> 0x1.ffp127;
          case F32 -> 0x1.ffffffp127;
          default -> Double.POSITIVE_INFINITY;
        };
    if (values.type() == DType.F64 && target.bytes() == Short.BYTES) {
      overflow -= Math.ulp((float) overflow) / 2; // It is rounded to fp32 first.
    }
    if (values.type().isFloating() && reaches(values, bitsAtLeast(overflow, values.type()))) {
      require(values, key);
      throw new BadCheckpointException(
          "the tensor %s holds a value that is too large for %s"
              .formatted(BadCheckpointException.quote(key), target));
    }
  }

  /** Checks one of the model's buffers. It may hold infinities, as an attention mask does. */
  static void requireNoNaN(Span values, String key) {
    if (values.type().isFloating() && reaches(values, infinity(values.type()) + 1)) {
      throw new BadCheckpointException(
          "the tensor " + BadCheckpointException.quote(key) + " holds a NaN");
    }
  }

  private static long infinity(DType type) {
    return bitsAtLeast(Double.POSITIVE_INFINITY, type);
  }

  /**
   * Returns the bits of a type's least value at or above a limit, which is beyond the range of
   * fp16.
   */
  private static long bitsAtLeast(double limit, DType type) {
    return switch (type) {
      case F32 -> Float.floatToIntBits((float) limit);
      case BF16 -> Math.ceilDiv(Float.floatToIntBits((float) limit), 1 << 16);
      case F16 -> 0x7c00;
      default -> Double.doubleToLongBits(limit);
    };
  }

  private static boolean reaches(Span values, long limit) {
    return reaches(values, limit, false);
  }

  /**
   * Returns whether the bits of any value's magnitude are {@code limit} or more. Magnitudes are
   * ordered as their bits are, with infinity above the finite values and NaN above that. Adding
   * (sign bit − limit) to one carries into the sign bit only if it has reached the limit, which
   * tests all the values in a long at once.
   *
   * @param orSigned whether a value whose sign bit is set counts too
   */
  private static boolean reaches(Span values, long limit, boolean orSigned) {
    int width = Byte.SIZE * values.type().bytes();
    long lanes =
        width == Short.SIZE ? 0x1_0001_0001_0001L : width == Integer.SIZE ? 0x1_0000_0001L : 1;
    long signs = lanes << (width - 1);
    long gaps = signs - lanes * limit;
    long magnitudes = ~signs;
    long kept = orSigned ? signs : 0;
    MemorySegment memory = values.memory();
    int words = Math.toIntExact(memory.byteSize() / Long.BYTES);
    long tail = 0;
    for (long i = memory.byteSize() - 1; i >= (long) words * Long.BYTES; i--) {
      tail = tail << Byte.SIZE | Byte.toUnsignedLong(memory.get(JAVA_BYTE, i));
    }
    long carries = ((tail & magnitudes) + gaps) | (tail & kept);
    for (int i = 0; i < words; i++) {
      long word = memory.getAtIndex(JAVA_LONG_UNALIGNED, i);
      carries |= ((word & magnitudes) + gaps) | (word & kept);
    }
    return (carries & signs) != 0;
  }
}
