package dev.descent.internal.cpu.solve;

import dev.descent.internal.cpu.threads.ThreadPool;
import dev.descent.internal.solve.Cholesky;
import dev.descent.internal.solve.Heap;
import org.jspecify.annotations.Nullable;

/** Factors in float64 on the heap, whatever the type of H. */
final class CpuCholesky<V> implements Cholesky<V> {
  private final Loops<V> loops;
  private final int size;
  private final V elements;
  private final double[][] triangle;
  private final CholeskyFactor factor;
  private final double[] column;

  CpuCholesky(Loops<V> loops, long size, @Nullable ThreadPool pool) {
    this.loops = loops;
    triangle = Heap.triangle(size);
    this.size = (int) size;
    elements = loops.square(size);
    factor = new CholeskyFactor(triangle, pool);
    column = new double[this.size];
  }

  @Override
  public V elements() {
    return elements;
  }

  @Override
  public void clear() {
    factor.share(size, (i, _) -> loops.clear(elements, (long) i * size, (i + 1L) * size));
  }

  @Override
  public void setRow(int row, V values) {
    for (int j = 0; j < size; j++) {
      loops.set(elements, (long) row * size + j, loops.get(values, j));
    }
  }

  @Override
  public void diagonal(V out) {
    for (int i = 0; i < size; i++) {
      loops.set(out, i, loops.get(elements, i * (size + 1L)));
    }
  }

  @Override
  public boolean factor(double shift, V weights) {
    factor.share(
        size,
        (i, _) -> {
          loops.read(elements, (long) i * size, triangle[i]);
          triangle[i][i] += shift == 0 ? 0 : shift * loops.get(weights, i);
        });
    return factor.factor();
  }

  @Override
  public void solve(V b) {
    loops.read(b, 0, column);
    factor.solve(column);
    for (int i = 0; i < size; i++) {
      loops.set(b, i, column[i]);
    }
  }
}
