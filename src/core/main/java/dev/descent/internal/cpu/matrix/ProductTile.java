package dev.descent.internal.cpu.matrix;

import static dev.descent.internal.cpu.matrix.NativeFloats.at;
import static dev.descent.internal.cpu.matrix.NativeFloats.get;
import static dev.descent.internal.cpu.matrix.NativeFloats.load;
import static dev.descent.internal.cpu.matrix.NativeFloats.store;
import static dev.descent.internal.cpu.trace.Species.FLOATS;
import static dev.descent.internal.cpu.trace.Species.LANES;

import jdk.incubator.vector.FloatVector;

/**
 * The inner loop of a matrix product, with its sums in registers. A larger tile is no faster, and
 * the JIT takes longer to stop boxing its vectors.
 */
final class ProductTile {
  /**
   * AVX-512 has 32 registers. With the 16 of AVX2, a fourth row or an unrolled loop makes the JIT
   * keep sums in memory, at half the speed.
   */
  private static final boolean HAS_32_REGISTERS = LANES == 16;

  static final int ROWS = HAS_32_REGISTERS ? 4 : 3;
  static final int COLUMNS = 3 * LANES;

  /** The most terms of each sum that one call adds up. */
  static final int DEPTH = 384;

  /** Not a constant, so the JIT does not unroll a loop that advances by it. */
  @SuppressWarnings("FieldCanBeFinal")
  private static int variableOne = 1;

  private ProductTile() {}

  /**
   * Writes {@link #ROWS} × {@link #COLUMNS} sums of {@code depth} terms.
   *
   * @param left rows that lie {@link #DEPTH} floats apart
   * @param right rows of {@link #COLUMNS} floats
   */
  static void multiply(long left, long right, int depth, long sums) {
    FloatVector zero = FloatVector.zero(FLOATS);
    FloatVector s00 = zero, s01 = zero, s02 = zero, s10 = zero, s11 = zero, s12 = zero;
    FloatVector s20 = zero, s21 = zero, s22 = zero, s30 = zero, s31 = zero, s32 = zero;
    int step = HAS_32_REGISTERS ? 1 : variableOne;
    for (int k = 0; k < depth; k += step) {
      long column = at(left, k);
      long row = at(right, (long) k * COLUMNS);
      FloatVector y0 = load(row, 0), y1 = load(row, LANES), y2 = load(row, 2 * LANES);
      FloatVector x = FloatVector.broadcast(FLOATS, get(column, 0));
      s00 = multiplyAdd(x, y0, s00);
      s01 = multiplyAdd(x, y1, s01);
      s02 = multiplyAdd(x, y2, s02);
      x = FloatVector.broadcast(FLOATS, get(column, DEPTH));
      s10 = multiplyAdd(x, y0, s10);
      s11 = multiplyAdd(x, y1, s11);
      s12 = multiplyAdd(x, y2, s12);
      x = FloatVector.broadcast(FLOATS, get(column, 2 * DEPTH));
      s20 = multiplyAdd(x, y0, s20);
      s21 = multiplyAdd(x, y1, s21);
      s22 = multiplyAdd(x, y2, s22);
      if (HAS_32_REGISTERS) {
        x = FloatVector.broadcast(FLOATS, get(column, 3 * DEPTH));
        s30 = multiplyAdd(x, y0, s30);
        s31 = multiplyAdd(x, y1, s31);
        s32 = multiplyAdd(x, y2, s32);
      }
    }
    store(sums, 0, s00);
    store(sums, LANES, s01);
    store(sums, 2 * LANES, s02);
    store(sums, 3 * LANES, s10);
    store(sums, 4 * LANES, s11);
    store(sums, 5 * LANES, s12);
    store(sums, 6 * LANES, s20);
    store(sums, 7 * LANES, s21);
    store(sums, 8 * LANES, s22);
    if (HAS_32_REGISTERS) {
      store(sums, 9 * LANES, s30);
      store(sums, 10 * LANES, s31);
      store(sums, 11 * LANES, s32);
    }
  }

  private static FloatVector multiplyAdd(FloatVector x, FloatVector y, FloatVector sum) {
    return Fma.IS_FAST ? x.fma(y, sum) : x.mul(y).add(sum);
  }
}
