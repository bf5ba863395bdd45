package dev.descent.internal.cpu.matrix;

import static dev.descent.internal.cpu.trace.MemoryKind.EVERYTHING;
import static dev.descent.internal.cpu.trace.Species.FLOATS;
import static dev.descent.internal.cpu.trace.Species.LANES;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;

import java.nio.ByteOrder;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.VectorShuffle;

/** Reads, writes and loops over floats by address. The caller keeps the memory from being freed. */
public final class NativeFloats {
  /** Rows that a transposition takes at once: few enough for one set of the L1 cache. */
  private static final int TRANSPOSED_ROWS = 8;

  /** Squares that are summed in fp32 before they join a sum in double. */
  private static final int SUMMED_IN_FP32 = 1 << 12;

  private static final VectorShuffle<Float> ACROSS_8 = across(8);
  private static final VectorShuffle<Float> ACROSS_4 = across(4);
  private static final VectorShuffle<Float> ACROSS_2 = across(2);

  private NativeFloats() {}

  /** Returns the bytes of some floats, in whole cache lines. */
  public static long alignedBytes(long floats) {
    return (floats * Float.BYTES + 63) & -64;
  }

  /** Returns the address of a float, counted from another's. */
  public static long at(long address, long index) {
    return address + index * Float.BYTES;
  }

  public static float get(long address, int index) {
    return EVERYTHING.get(JAVA_FLOAT_UNALIGNED, checked(address, index));
  }

  public static void set(long address, int index, float value) {
    EVERYTHING.set(JAVA_FLOAT_UNALIGNED, checked(address, index), value);
  }

  static FloatVector load(long address, int index) {
    return FloatVector.fromMemorySegment(
        FLOATS, EVERYTHING, checked(address, index), ByteOrder.nativeOrder());
  }

  static void store(long address, int index, FloatVector value) {
    value.intoMemorySegment(EVERYTHING, checked(address, index), ByteOrder.nativeOrder());
  }

  /** Sets target = factor × source. The two may be the same. */
  public static void scale(float factor, long source, long target, int count) {
    int i = 0;
    for (; i <= count - LANES; i += LANES) {
      store(target, i, load(source, i).mul(factor));
    }
    for (; i < count; i++) {
      set(target, i, get(source, i) * factor);
    }
  }

  /** Sets y += x. */
  public static void add(long x, long y, int count) {
    int i = 0;
    for (; i <= count - LANES; i += LANES) {
      store(y, i, load(x, i).add(load(y, i)));
    }
    for (; i < count; i++) {
      set(y, i, get(x, i) + get(y, i));
    }
  }

  /** Sets y += x, and returns the sum of x. */
  public static float addAndSum(long x, long y, int count) {
    FloatVector lanes = FloatVector.zero(FLOATS);
    int i = 0;
    for (; i <= count - LANES; i += LANES) {
      FloatVector term = load(x, i);
      store(y, i, term.add(load(y, i)));
      lanes = lanes.add(term);
    }
    float sum = i == 0 ? 0 : sumLanes(lanes);
    for (; i < count; i++) {
      set(y, i, get(x, i) + get(y, i));
      sum += get(x, i);
    }
    return sum;
  }

  public static void clear(long address, long count) {
    for (long i = 0; i < count; i++) {
      set(at(address, i), 0, 0);
    }
  }

  /** Sets y = ax + by. */
  public static void combine(float a, long x, float b, long y, int count) {
    int i = 0;
    for (; i <= count - LANES; i += LANES) {
      store(y, i, load(x, i).mul(a).add(load(y, i).mul(b)));
    }
    for (; i < count; i++) {
      set(y, i, get(x, i) * a + get(y, i) * b);
    }
  }

  /** Returns the sum of the squares, which neither vanishes nor overflows as it would in fp32. */
  public static double sumOfSquares(long x, int count) {
    double sum = 0;
    for (int done = 0; done < count; done += SUMMED_IN_FP32) {
      int length = Math.min(SUMMED_IN_FP32, count - done);
      double fine = sumInFp32(0x1p32f, at(x, done), length) * 0x1p-64;
      sum += Double.isFinite(fine) ? fine : sumInFp32(0x1p-72f, at(x, done), length) * 0x1p144;
    }
    return sum;
  }

  /** Copies a matrix. A stride is the number of floats from one row to the next. */
  static void copy(
      long source, int sourceStride, long target, int targetStride, int rows, int columns) {
    for (int i = 0; i < rows; i++) {
      long from = at(source, (long) i * sourceStride);
      long to = at(target, (long) i * targetStride);
      int j = 0;
      for (; j <= columns - LANES; j += LANES) {
        store(to, j, load(from, j));
      }
      for (; j < columns; j++) {
        set(to, j, get(from, j));
      }
    }
  }

  /** As {@link #copy}, where the source is the target's transpose, of columns × rows. */
  static void transpose(
      long source, int sourceStride, long target, int targetStride, int rows, int columns) {
    int j = 0;
    for (; j <= columns - TRANSPOSED_ROWS; j += TRANSPOSED_ROWS) {
      transposeEightRows(
          at(source, (long) j * sourceStride), sourceStride, at(target, j), targetStride, rows);
    }
    for (; j < columns; j++) {
      for (int i = 0; i < rows; i++) {
        set(at(target, (long) i * targetStride), j, get(at(source, (long) j * sourceStride), i));
      }
    }
  }

  private static void transposeEightRows(
      long source, long sourceStride, long target, long targetStride, int length) {
    for (int i = 0; i < length; i++) {
      long to = at(target, i * targetStride);
      set(to, 0, get(source, i));
      set(to, 1, get(at(source, sourceStride), i));
      set(to, 2, get(at(source, 2 * sourceStride), i));
      set(to, 3, get(at(source, 3 * sourceStride), i));
      set(to, 4, get(at(source, 4 * sourceStride), i));
      set(to, 5, get(at(source, 5 * sourceStride), i));
      set(to, 6, get(at(source, 6 * sourceStride), i));
      set(to, 7, get(at(source, 7 * sourceStride), i));
    }
  }

  private static float sumInFp32(float factor, long x, int count) {
    FloatVector lanes = FloatVector.zero(FLOATS);
    int i = 0;
    for (; i <= count - LANES; i += LANES) {
      FloatVector scaled = load(x, i).mul(factor);
      lanes = lanes.add(scaled.mul(scaled));
    }
    float sum = sumLanes(lanes);
    for (; i < count; i++) {
      float scaled = get(x, i) * factor;
      sum += scaled * scaled;
    }
    return sum;
  }

  /** Adds in a fixed order, which {@code reduceLanes} changes once the JIT has compiled it. */
  private static float sumLanes(FloatVector lanes) {
    FloatVector sums = lanes;
    if (LANES > 8) {
      sums = sums.add(sums.rearrange(ACROSS_8));
    }
    if (LANES > 4) {
      sums = sums.add(sums.rearrange(ACROSS_4));
    }
    sums = sums.add(sums.rearrange(ACROSS_2));
    return sums.lane(0) + sums.lane(1);
  }

  private static VectorShuffle<Float> across(int distance) {
    return VectorShuffle.fromOp(FLOATS, lane -> (lane + distance) % LANES);
  }

  /** The masks change no real address, but show the JIT that its range checks cannot fail. */
  private static long checked(long address, int index) {
    return (address & (Long.MAX_VALUE >> 2)) + (long) (index & Integer.MAX_VALUE) * Float.BYTES;
  }
}
