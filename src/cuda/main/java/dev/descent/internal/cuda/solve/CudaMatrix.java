package dev.descent.internal.cuda.solve;

import static dev.descent.internal.cuda.solve.CudaSpace.STREAM;
import static dev.descent.internal.cuda.solve.CudaSpace.address;

import dev.descent.internal.cuda.Cublas;
import dev.descent.internal.memory.Span;
import dev.descent.internal.solve.Matrix;
import dev.descent.internal.solve.Operation;

/** A column-major matrix under cuBLAS. */
record CudaMatrix(CudaSpace space, Cublas cublas, Elements elements, Span storage)
    implements Matrix<Span> {
  @Override
  public void setIdentity(double value) {
    Span column = storage.slice(0, order());
    space.clear(storage);
    elements.map(Operation.FILL, storage, column, column, value);
  }

  @Override
  public void scale(double factor) {
    space.scale(storage, factor, storage);
  }

  @Override
  public void multiply(Span out, Span u) {
    product(out, false, u);
  }

  @Override
  public void multiplyTransposed(Span out, Span u) {
    product(out, true, u);
  }

  @Override
  public void addOuter(Span u, Span v) {
    int n = order();
    cublas.ger(space.type(), n, n, 1, address(u), address(v), address(storage), n, STREAM);
  }

  private void product(Span out, boolean transpose, Span u) {
    int n = order();
    cublas.gemv(
        space.type(), transpose, n, n, 1, address(storage), n, address(u), 0, address(out), STREAM);
  }

  private int order() {
    return (int) space.size();
  }
}
