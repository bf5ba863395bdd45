package dev.descent.internal.cpu;

import static dev.descent.internal.cpu.matrix.NativeFloats.alignedBytes;
import static dev.descent.internal.cpu.matrix.NativeFloats.at;

import dev.descent.Muon;
import dev.descent.internal.cpu.matrix.MatrixProduct;
import dev.descent.internal.cpu.matrix.NativeFloats;
import dev.descent.internal.cpu.threads.ThreadPool;
import dev.descent.internal.plan.GramIteration;
import dev.descent.internal.plan.MuonMatrix;
import org.jspecify.annotations.Nullable;

/** The Newton-Schulz iteration in fp32, on one matrix at a time. */
final class NewtonSchulz implements GramIteration.Products {
  // In fp32, five steps without a restart stay within 1% of float64, even on a matrix of rank 1.
  private static final int FIRST_RUN = 5;
  private static final int LATER_RUNS = 3;

  private final MatrixProduct product;

  /** The squares, a second X, and the product's working memory. */
  private final long memory;

  private MuonMatrix matrix = new MuonMatrix(0, 0, 0);
  private int side;
  private long x;
  private long nextX;

  /**
   * Takes the address of the working memory.
   *
   * @param pool null to work on the calling thread
   */
  NewtonSchulz(@Nullable ThreadPool pool, long memory) {
    product = new MatrixProduct(pool);
    this.memory = memory;
  }

  static long scratchBytes(MuonMatrix matrix, int threads) {
    long side = matrix.shortSide();
    return GramIteration.SQUARES * alignedBytes(side * side)
        + alignedBytes(matrix.size())
        + Math.max(
            MatrixProduct.scratchBytes(threads, matrix.shortSide(), matrix.longSide()),
            MatrixProduct.scratchBytes(threads, matrix.columns(), matrix.shortSide()));
  }

  /** Iterates on the matrix at an address, which it may overwrite, and returns the result's. */
  long run(long address, MuonMatrix matrix, Muon.NewtonSchulz settings) {
    this.matrix = matrix;
    side = matrix.shortSide();
    x = address;
    nextX = square(GramIteration.SQUARES);
    product.workIn(nextX + alignedBytes(matrix.size()));
    GramIteration.run(settings, FIRST_RUN, LATER_RUNS, this);
    return x;
  }

  @Override
  public void gram(int result) {
    product
        .left(x, matrix.isTall())
        .right(x, !matrix.isTall())
        .intoSymmetric(square(result), side, matrix.longSide());
  }

  @Override
  public void polynomial(float a, float b, float c, int r, int result) {
    multiply(r, r, result);
    NativeFloats.combine(b, square(r), c, square(result), side * side);
    for (int i = 0; i < side; i++) {
      long row = at(square(result), (long) i * side);
      NativeFloats.set(row, i, NativeFloats.get(row, i) + a);
    }
  }

  @Override
  public void multiply(int left, int right, int result) {
    product
        .left(square(left), false)
        .right(square(right), false)
        .intoSymmetric(square(result), side, side);
  }

  @Override
  public void apply(int q) {
    product
        .left(matrix.isTall() ? x : square(q), false)
        .right(matrix.isTall() ? square(q) : x, false)
        .into(nextX, matrix.rows(), matrix.columns(), side);
    long old = x;
    x = nextX;
    nextX = old;
  }

  private long square(int number) {
    return memory + number * alignedBytes((long) side * side);
  }
}
