package dev.descent.internal.cuda.solve;

import static dev.descent.internal.cuda.solve.CudaSpace.STREAM;
import static dev.descent.internal.cuda.solve.CudaSpace.address;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;

import dev.descent.DType;
import dev.descent.internal.cuda.Cublas;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Launch;
import dev.descent.internal.cuda.PinnedBuffer;
import dev.descent.internal.cuda.Structs;
import dev.descent.internal.memory.Span;
import dev.descent.internal.solve.Allocator;
import dev.descent.internal.solve.Cholesky;
import dev.descent.internal.solve.Operation;
import java.lang.foreign.Arena;

/**
 * A blocked Cholesky factorization. A kernel factors each diagonal tile, and cuBLAS does the rest,
 * so that cuSOLVER need not be installed. One flag comes back, at the end.
 */
final class CudaCholesky implements Cholesky<Span> {
  private static final int TILE = 32;

  private final CudaSpace space;
  private final CudaBackend cuda;
  private final Elements elements;
  private final DType type;
  private final int n;
  private final Span matrix;
  private final Span factor;
  private final Cublas cublas;
  private final PinnedBuffer failed;
  private final Launch copyLower;
  private final Launch factorTile;

  CudaCholesky(
      CudaSpace space,
      CudaBackend cuda,
      Elements elements,
      Allocator<Span> allocator,
      Arena arena) {
    this.space = space;
    this.cuda = cuda;
    this.elements = elements;
    type = space.type();
    matrix = allocator.allocate(space.size(), space.size());
    factor = allocator.allocate(space.size(), space.size());
    n = (int) space.size();
    cublas = cuda.cublas();
    failed = cuda.allocatePinned(Double.BYTES, arena);
    copyLower = cuda.kernel("solve_dense", "lower_" + type).newLaunch(Structs.SQUARE_ARGS);
    factorTile = cuda.kernel("solve_dense", "factor_" + type).newLaunch(Structs.SQUARE_ARGS);
  }

  @Override
  public Span elements() {
    return matrix;
  }

  @Override
  public void clear() {
    space.clear(matrix);
  }

  @Override
  public void setRow(int row, Span values) {
    elements.map(Operation.COPY, matrix.slice((long) row * n, n), values, values, 0);
  }

  @Override
  public void diagonal(Span out) {
    elements.map(Operation.COPY, out, matrix, out, 0);
  }

  @Override
  public boolean factor(double shift, Span weights) {
    failed.host().set(JAVA_DOUBLE, 0, 0); // Each earlier call waited, so no kernel is writing it.
    run(copyLower, at(0, 0), n, n);
    if (shift != 0) {
      elements.map(Operation.ADD_SCALED, factor, factor, weights, shift);
    }
    for (int k = 0; k < n; k += TILE) {
      int below = k + TILE;
      run(factorTile, at(k, k), Math.min(TILE, n - k), 1);
      if (below < n) {
        cublas.trsm(type, true, true, n - below, TILE, 1, at(k, k), n, at(below, k), n, STREAM);
        cublas.syrk(
            type, false, n - below, TILE, -1, at(below, k), n, 1, at(below, below), n, STREAM);
      }
    }
    cuda.synchronize(STREAM);
    return failed.host().get(JAVA_DOUBLE, 0) == 0;
  }

  @Override
  public void solve(Span b) {
    cublas.trsv(type, false, n, at(0, 0), n, address(b), STREAM);
    cublas.trsv(type, true, n, at(0, 0), n, address(b), STREAM);
  }

  private long at(int row, int column) {
    return address(factor) + ((long) column * n + row) * type.bytes();
  }

  private void run(Launch launch, long corner, int size, int blocks) {
    launch
        .arguments()
        .set("matrix", corner)
        .set("leading", n)
        .set("size", size)
        .set("rowMajor", address(matrix))
        .set("failed", failed.deviceAddress());
    launch.run(blocks, TILE, STREAM);
  }
}
