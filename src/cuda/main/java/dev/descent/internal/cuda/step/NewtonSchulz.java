package dev.descent.internal.cuda.step;

import static dev.descent.internal.cuda.step.Orthogonalization.aligned;

import dev.descent.Muon;
import dev.descent.internal.cuda.Cublas;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Struct;
import dev.descent.internal.cuda.Structs;
import dev.descent.internal.plan.GramIteration;
import dev.descent.internal.plan.MuonMatrix;
import java.util.List;

/**
 * Lists the launches of the Newton-Schulz iteration for a batch of matrices of one shape. They are
 * in fp16, whose 3 more bits than bf16's make up for the Gram form's larger rounding errors.
 *
 * <p>cuBLAS reads a row-major matrix as its transpose.
 */
final class NewtonSchulz implements GramIteration.Products {
  // In fp16 the iteration must start again before its third step.
  private static final int FIRST_RUN = 2;
  private static final int LATER_RUNS = 3;

  /** A batch of column-major matrices that lie one after another. */
  private record Factor(long address, int rows, int columns, boolean isTransposed) {
    long stride() {
      return (long) rows * columns;
    }
  }

  private final CudaBackend cuda;
  private final Cublas cublas;
  private final MuonMatrix shape;
  private final int side;
  private final int count;
  private final long squares;
  private final List<StreamOp> ops;
  private long x;
  private long nextX;

  /** Takes the address of its {@link #scratchBytes}, and the list to add to. */
  NewtonSchulz(
      CudaBackend cuda,
      Cublas cublas,
      MuonMatrix shape,
      int count,
      long memory,
      List<StreamOp> ops) {
    this.cuda = cuda;
    this.cublas = cublas;
    this.shape = shape;
    this.count = count;
    this.ops = ops;
    side = shape.shortSide();
    x = memory;
    nextX = x + bytesOf(shape.size(), count);
    squares = nextX + bytesOf(shape.size(), count);
  }

  static long scratchBytes(MuonMatrix shape, int count) {
    return 2 * bytesOf(shape.size(), count)
        + GramIteration.SQUARES * bytesOf(shape.shortSide() * shape.shortSide(), count);
  }

  /** Returns where the matrices lie after the launches so far. */
  long x() {
    return x;
  }

  /**
   * cuBLAS has no symmetric product in fp16. So five steps on an n × αn matrix take (8α + 28)n³
   * operations in the Gram form, and (20α + 10)n³ in the usual one, which wins up to α = 1.5.
   */
  void addSteps(Muon.NewtonSchulz settings) {
    boolean isLong = shape.longSide() > 1.5 * side;
    GramIteration.run(settings, isLong ? FIRST_RUN : 1, isLong ? LATER_RUNS : 1, this);
  }

  @Override
  public void gram(int result) {
    addProduct(1, matrix(x, !shape.isTall()), matrix(x, shape.isTall()), 0, square(result, false));
  }

  @Override
  public void polynomial(float a, float b, float c, int r, int result) {
    Struct arguments =
        Struct.of(Structs.LINEAR_ARGS)
            .set("r", square(r, false).address)
            .set("result", square(result, false).address)
            .set("side", side)
            .set("a", a)
            .set("b", b);
    ops.add(
        StreamOp.of(
            cuda.kernel("muon", "linear_terms"),
            arguments,
            count * Math.ceilDiv(side * side, Chunks.ELEMENTS)));
    addProduct(c, square(r, false), square(r, false), 1, square(result, false));
  }

  @Override
  public void multiply(int left, int right, int result) {
    addProduct(1, square(left, false), square(right, false), 0, square(result, false));
  }

  /**
   * Rounding leaves Q not quite symmetric, so for both shapes the first step's Z is the one next to
   * X.
   */
  @Override
  public void apply(int q) {
    if (shape.isTall()) {
      addProduct(1, square(q, true), matrix(x, false), 0, matrix(nextX, false));
    } else {
      addProduct(1, matrix(x, false), square(q, false), 0, matrix(nextX, false));
    }
    long old = x;
    x = nextX;
    nextX = old;
  }

  private Factor matrix(long address, boolean isTransposed) {
    return new Factor(
        address, /* rows= */ shape.columns(), /* columns= */ shape.rows(), isTransposed);
  }

  private Factor square(int number, boolean isTransposed) {
    return new Factor(squares + number * bytesOf(side * side, count), side, side, isTransposed);
  }

  /** c = αab + βc. */
  private void addProduct(float alpha, Factor a, Factor b, float beta, Factor c) {
    int terms = a.isTransposed ? a.rows : a.columns;
    ops.add(
        stream ->
            cublas.gemmBatchedF16(
                a.isTransposed,
                b.isTransposed,
                c.rows,
                c.columns,
                terms,
                alpha,
                a.address,
                a.rows,
                a.stride(),
                b.address,
                b.rows,
                b.stride(),
                beta,
                c.address,
                c.rows,
                c.stride(),
                count,
                stream));
  }

  private static long bytesOf(int size, int count) {
    return aligned((long) Short.BYTES * size * count);
  }
}
