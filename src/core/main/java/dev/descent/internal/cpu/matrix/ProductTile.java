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
  /** With the 16 registers of AVX2, the JIT would spill a third column of vectors. */
  private static final boolean IS_WIDE = LANES != 8;

  static final int ROWS = 4;
  static final int COLUMNS = (IS_WIDE ? 3 : 2) * LANES;

  /** The most terms of each sum that one call adds up. */
  static final int DEPTH = 256;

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
    for (int k = 0; k < depth; k++) {
      long column = at(left, k);
      long row = at(right, (long) k * COLUMNS);
      FloatVector x0 = FloatVector.broadcast(FLOATS, get(column, 0));
      FloatVector x1 = FloatVector.broadcast(FLOATS, get(column, DEPTH));
      FloatVector x2 = FloatVector.broadcast(FLOATS, get(column, 2 * DEPTH));
      FloatVector x3 = FloatVector.broadcast(FLOATS, get(column, 3 * DEPTH));
      FloatVector y = load(row, 0);
      s00 = multiplyAdd(x0, y, s00);
      s10 = multiplyAdd(x1, y, s10);
      s20 = multiplyAdd(x2, y, s20);
      s30 = multiplyAdd(x3, y, s30);
      y = load(row, LANES);
      s01 = multiplyAdd(x0, y, s01);
      s11 = multiplyAdd(x1, y, s11);
      s21 = multiplyAdd(x2, y, s21);
      s31 = multiplyAdd(x3, y, s31);
      if (IS_WIDE) {
        y = load(row, 2 * LANES);
        s02 = multiplyAdd(x0, y, s02);
        s12 = multiplyAdd(x1, y, s12);
        s22 = multiplyAdd(x2, y, s22);
        s32 = multiplyAdd(x3, y, s32);
      }
    }
    store(sums, 0, s00);
    store(sums, COLUMNS, s10);
    store(sums, 2 * COLUMNS, s20);
    store(sums, 3 * COLUMNS, s30);

    store(sums, LANES, s01);
    store(sums, COLUMNS + LANES, s11);
    store(sums, 2 * COLUMNS + LANES, s21);
    store(sums, 3 * COLUMNS + LANES, s31);

    if (IS_WIDE) {
      store(sums, 2 * LANES, s02);
      store(sums, COLUMNS + 2 * LANES, s12);
      store(sums, 2 * COLUMNS + 2 * LANES, s22);
      store(sums, 3 * COLUMNS + 2 * LANES, s32);
    }
  }

  private static FloatVector multiplyAdd(FloatVector x, FloatVector y, FloatVector sum) {
    return Fma.IS_FAST ? x.fma(y, sum) : x.mul(y).add(sum);
  }
}
