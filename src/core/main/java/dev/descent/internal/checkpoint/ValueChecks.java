package dev.descent.internal.checkpoint;

import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import dev.descent.DType;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.CompactCode;
import java.lang.foreign.MemorySegment;

/** Fast scans of tensor data for NaN, infinity and other invalid values. */
final class ValueChecks {
  private ValueChecks() {}

  /**
   * Throws unless every value is finite. The values are part of the tensor {@code key}, in host
   * memory. An I32 tensor holds the scales of compact state, which must be valid.
   */
  static void require(Span values, String key) {
    if (values.type().isFloating() && !holds(values)) {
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
   * Refuses a negative element in a state such as a second moment, or in the scales of format 1.
   */
  static void requireNonNegative(Span values, String key) {
    if (!values.type().isFloating()) {
      return;
    }
    int words = Math.toIntExact(values.memory().byteSize() / Long.BYTES);
    long bits = 0;
    for (int i = 0; i < words; i++) {
      bits |= values.memory().getAtIndex(JAVA_LONG_UNALIGNED, i);
    }
    long signs = values.type() == DType.F32 ? 0x8000_0000_8000_0000L : 0x8000_8000_8000_8000L;
    long first = (bits & signs) == 0 ? (long) words * Long.BYTES / values.type().bytes() : 0;
    for (long i = first; i < values.size(); i++) {
      if (values.get(i) < 0) {
        throw new BadCheckpointException(
            "the tensor "
                + BadCheckpointException.quote(key)
                + " holds a negative value, which that state cannot have");
      }
    }
  }

  private static boolean holds(Span values) {
    DType type = values.type();
    long exponents =
        switch (type) {
          case F32 -> 0x7f80_0000_7f80_0000L;
          case BF16 -> 0x7f80_7f80_7f80_7f80L;
          case F16 -> 0x7c00_7c00_7c00_7c00L;
          default -> 0x7ff0_0000_0000_0000L;
        };
    int words = Math.toIntExact(values.memory().byteSize() / Long.BYTES);
    for (long i = (long) words * Long.BYTES / type.bytes(); i < values.size(); i++) {
      if (!Double.isFinite(values.get(i))) {
        return false;
      }
    }
    return !hasFullExponent(values.memory(), words, exponents);
  }

  /**
   * Adding 1 to an exponent carries into the sign bit only if the exponent is all ones: NaN or
   * infinity.
   */
  private static boolean hasFullExponent(MemorySegment memory, int words, long exponents) {
    long ones = exponents & ~(exponents << 1);
    long carries = 0;
    for (int i = 0; i < words; i++) {
      carries |= (memory.getAtIndex(JAVA_LONG_UNALIGNED, i) & exponents) + ones;
    }
    return (carries & ~exponents) != 0;
  }
}
