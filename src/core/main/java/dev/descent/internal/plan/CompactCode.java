package dev.descent.internal.plan;

import static dev.descent.internal.plan.Layout.BLOCK;
import static java.lang.Float.floatToRawIntBits;
import static java.lang.Float.intBitsToFloat;

/**
 * The 8-bit codes of compact state, in plain scalar form, for use outside a step. A step's versions
 * are {@code CompactState} and {@code CompactKernel} on the CPU, and compact.cuh on CUDA.
 *
 * <p>Both codes are small floating-point formats. A block's 32-bit scale holds a <i>shift</i> in
 * its low five bits, and a <i>base</i> in the rest. Code k selects the float whose bit pattern is
 * base + (k ≪ shift). The shift is the least that covers the block's values, and leaves them 23 −
 * shift bits of mantissa. The base is a multiple of 2^shift, so the codes are evenly spaced between
 * any two powers of two, and a value that has not changed is not rounded again when the base moves.
 *
 * <ul>
 *   <li><b>Unsigned.</b> Codes 1 to 255 stand for that float, and code 0 for zero.
 *   <li><b>Signed.</b> The top bit is the sign. The other seven stand for that float less the
 *       base's, so the lowest codes are evenly spaced down to zero.
 * </ul>
 *
 * <p>Integers that stand for values here are fp32 bit patterns.
 */
public final class CompactCode {
  /** The bits of a scale that hold the shift. */
  public static final int SHIFT_MASK = 31;

  /** What doubling adds to a bit pattern. */
  public static final int OCTAVE = 1 << 23;

  public static final int SIGNED_LIMIT = 127;

  /**
   * 2⁻¹⁰⁸. Smaller values do not widen a block's range. With zero gradients, a second moment
   * settles at 2⁻¹¹² or below.
   */
  public static final int FLOOR = (127 - 108) * OCTAVE;

  /** An unsigned block covers at most 31.5 octaves. Values below that are raised into it. */
  public static final int WIDEST_RANGE = 252 << 20;

  /** The narrowest range of an unsigned block, whose shift of 5 keeps the base's low bits free. */
  public static final int NARROWEST_RANGE = 1 << 12;

  /**
   * Taken off a signed block's range before its shift is chosen. The least of 32 Gaussian values is
   * far below the typical one, and should not cost the others their precision.
   */
  public static final int LINEAR_RANGE = 5 * OCTAVE;

  /** 2⁻¹¹⁶. With a smaller base, the lowest signed codes would decay into subnormals. */
  public static final int LEAST_BASE = (127 - 116) * OCTAVE;

  /** 2¹²⁶. A block with a greater value rounds towards zero, so that none reaches infinity. */
  public static final int HUGE = (127 + 126) * OCTAVE;

  /** The scale of such a block if it is signed. Adding its base to a float cannot overflow. */
  public static final int HUGE_SIGNED_SCALE = 0x7f600000 - (SIGNED_LIMIT << 21) + 21;

  private static final int INFINITY = 255 * OCTAVE;

  private CompactCode() {}

  /** Java shifts by the low five bits of a count, so {@code << scale} is {@code << shift}. */
  public static float decode(boolean signed, int scale, byte code) {
    if (!signed) {
      return code == 0 ? 0 : intBitsToFloat((scale & ~SHIFT_MASK) + ((code & 0xff) << scale));
    }
    int base = scale & ~SHIFT_MASK;
    float size = intBitsToFloat(base + ((code & SIGNED_LIMIT) << scale)) - intBitsToFloat(base);
    return code < 0 ? -size : size;
  }

  /** Returns whether some block can have this scale. */
  public static boolean isScale(int scale) {
    return scale >= 0 && scale < INFINITY && (scale & SHIFT_MASK) <= 21;
  }

  /**
   * Returns whether every code is finite under this scale, which is false only for a block with
   * values above {@link #HUGE}.
   */
  public static boolean hasOnlyFiniteCodes(int scale) {
    return scale + (255L << (scale & SHIFT_MASK)) < INFINITY;
  }

  /** Fills {@code codes} with those nearest to the values, and returns the blocks' scales. */
  static int[] encode(boolean signed, float[] values, byte[] codes) {
    int[] scales = new int[Math.ceilDiv(values.length, BLOCK)];
    for (int first = 0; first < values.length; first += BLOCK) {
      int end = Math.min(first + BLOCK, values.length);
      int greatest = 0;
      int leastOverFloor = -1; // Unsigned, so that sizes below the floor come last.
      for (int i = first; i < end; i++) {
        int size = floatToRawIntBits(Math.abs(values[i]));
        greatest = Math.max(greatest, size);
        if (Integer.compareUnsigned(size - FLOOR, leastOverFloor) < 0) {
          leastOverFloor = size - FLOOR;
        }
      }
      int least = leastOverFloor + FLOOR;
      int scale = signed ? signedScale(least, greatest) : unsignedScale(least, greatest);
      scales[first / BLOCK] = scale;
      int base = scale & ~SHIFT_MASK;
      int offset = (greatest > HUGE ? 0 : 1 << scale >> 1) - base;
      for (int i = first; i < end; i++) {
        float size = Math.abs(values[i]);
        if (signed) {
          int code = (floatToRawIntBits(size + intBitsToFloat(base)) + offset) >> scale;
          codes[i] = (byte) (values[i] < 0 ? code | 0x80 : code);
        } else {
          int bits = floatToRawIntBits(size);
          codes[i] = (byte) Math.max((bits + offset) >> scale, bits < FLOOR ? 0 : 1);
        }
      }
    }
    return scales;
  }

  private static int signedScale(int least, int greatest) {
    if (greatest > HUGE) {
      return HUGE_SIGNED_SCALE;
    }
    int shift = bitLength(Math.clamp(greatest - least - LINEAR_RANGE, OCTAVE, 8 * OCTAVE)) - 7;
    int range = 128 << shift;
    // The last code must reach the greatest value plus the base. The base is below start + OCTAVE.
    int start = Math.max(greatest - range, LEAST_BASE);
    int top = floatToRawIntBits(intBitsToFloat(start + range) + intBitsToFloat(start + OCTAVE));
    return (((top >> shift) + 1 - SIGNED_LIMIT) << shift) + shift;
  }

  private static int unsignedScale(int least, int greatest) {
    int lowest = Math.max(greatest - WIDEST_RANGE, OCTAVE);
    // A block whose range can reach below the floor keeps such values too.
    int low = lowest < FLOOR ? lowest : Math.max(lowest, least);
    int range = greatest - low;
    // The range may take 252 of 256 codes: one is zero, and each end is rounded outwards.
    int shift = bitLength(Math.max(range + (range >> 6), NARROWEST_RANGE)) - 8;
    return (((low >> shift) - 1) << shift) + shift;
  }

  /**
   * Returns the number of bits, from the exponent of the nearest float, as the vector code does.
   */
  private static int bitLength(int positive) {
    return Math.getExponent((float) positive) + 1;
  }
}
