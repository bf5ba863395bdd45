package dev.descent.internal.cpu.frame;

import dev.descent.DType;
import dev.descent.internal.cpu.trace.Cell;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Ints;

/** Conversions between fp32 and the 16-bit types, whose bits are the low half of an int. */
final class HalfPrecision {
  private static final int SIGN = 0x80000000;
  private static final int MAGNITUDE = 0x7fffffff;

  /** The difference between the exponent biases of fp32 and fp16, in place. */
  private static final int REBIAS = (127 - 15) << 23;

  private static final float F16_MIN_NORMAL = 0x1p-14f;

  private HalfPrecision() {}

  /** Loads a vector of F32, BF16 or F16 exactly. */
  static Floats load(Cell cell, int vector) {
    return switch (cell.type()) {
      case BF16 -> cell.loadShifted(vector).asFloats();
      case F16 -> fromF16(cell.loadInts(vector));
      default -> cell.loadFloats(vector);
    };
  }

  /** Stores any value as F32, BF16 or F16, rounding to nearest even. */
  static void store(Cell cell, Floats value) {
    if (cell.type() == DType.F32) {
      cell.store(value);
      return;
    }
    Ints half = cell.type() == DType.BF16 ? toBf16(value) : toF16(value);
    cell.store(half.blend(half.constant(0x7fff), value.isNaN()));
  }

  static void zero(Cell cell) {
    if (cell.type() == DType.F32) {
      cell.store(cell.trace().constant(0f));
    } else {
      cell.store(cell.trace().constant(0));
    }
  }

  /** Rounds to nearest even. Not for NaN. */
  static Ints toBf16(Floats value) {
    Ints bits = value.bits();
    return bits.add(bits.shiftRight(16).and(1).add(0x7fff)).shiftRight(16);
  }

  /** Converts sign-extended fp16 bits to fp32. */
  static Floats fromF16(Ints half) {
    Ints magnitude = half.and(0x7fff).shiftLeft(13);
    Ints rebiased = magnitude.add(REBIAS);
    Floats normal = rebiased.blend(rebiased.add(REBIAS), magnitude.gt(0x7bff << 13)).asFloats();
    Floats least = normal.constant(F16_MIN_NORMAL);
    Floats size = normal.blend(normal.add(normal).sub(least), normal.lt(least));
    return size.bits().or(half.and(SIGN)).asFloats();
  }

  /** Rounds to nearest even, to infinity past the range, and extends the sign. Not for NaN. */
  static Ints toF16(Floats value) {
    Ints bits = value.bits();
    Ints magnitude = bits.and(MAGNITUDE).min(bits.constant(Float.floatToIntBits(65536f)));
    Ints odd = magnitude.shiftRight(13).and(1);
    Ints normal = magnitude.add(0xfff - REBIAS).add(odd).shiftRight(13);
    // At 0.5 a float's last bit is worth 2^-24, the same as an fp16 subnormal's.
    Floats size = magnitude.asFloats();
    Ints subnormal = size.add(value.constant(0.5f)).bits().add(-Float.floatToIntBits(0.5f));
    Ints half = normal.blend(subnormal, size.lt(value.constant(F16_MIN_NORMAL)));
    return half.or(bits.and(SIGN).shiftRightSigned(16));
  }
}
