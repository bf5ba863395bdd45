package dev.descent.internal.cpu.solve;

import dev.descent.internal.cpu.threads.ThreadPool;
import dev.descent.internal.solve.Matrix;
import java.util.List;
import java.util.function.IntConsumer;
import org.jspecify.annotations.Nullable;

/** A matrix as a list of rows, so that the loops on vectors serve it too. */
final class CpuMatrix<V> implements Matrix<V> {
  private interface Band {
    void run(int from, int to);
  }

  private static final int ROWS = 32;

  /** A page of doubles: shorter pieces of a row defeat the prefetcher. */
  private static final int COLUMNS = 512;

  private final Loops<V> loops;
  private final List<V> rows;
  private final @Nullable ThreadPool pool;
  private final int size;
  private final double[] weights;

  CpuMatrix(Loops<V> loops, List<V> rows, @Nullable ThreadPool pool) {
    this.loops = loops;
    this.rows = rows;
    this.pool = pool;
    size = rows.size();
    weights = new double[size];
  }

  @Override
  public void setIdentity(double value) {
    for (int i = 0; i < size; i++) {
      loops.clear(rows.get(i), 0, size);
      loops.set(rows.get(i), i, value);
    }
  }

  @Override
  public void scale(double factor) {
    eachRow(i -> loops.add(rows.get(i), factor, rows.get(i), 0, rows.get(i), 0, size));
  }

  @Override
  public void multiply(V out, V u) {
    eachRow(i -> loops.set(out, i, loops.dot(rows.get(i), u, 0, size)));
  }

  @Override
  public void multiplyTransposed(V out, V u) {
    for (int i = 0; i < size; i++) {
      weights[i] = loops.get(u, i);
    }
    share(COLUMNS, (from, to) -> loops.combine(out, weights, rows, from, to));
  }

  @Override
  public void addOuter(V u, V v) {
    eachRow(i -> loops.add(rows.get(i), 1, rows.get(i), loops.get(u, i), v, 0, size));
  }

  private void eachRow(IntConsumer work) {
    share(
        ROWS,
        (from, to) -> {
          for (int i = from; i < to; i++) {
            work.accept(i);
          }
        });
  }

  private void share(int width, Band band) {
    ThreadPool threads = pool;
    if (threads == null) {
      loops.guard(() -> band.run(0, size));
    } else {
      ThreadPool.Job job = (i, _) -> band.run(i * width, Math.min(size, (i + 1) * width));
      loops.guard(() -> threads.run(Math.ceilDiv(size, width), job));
    }
  }
}
