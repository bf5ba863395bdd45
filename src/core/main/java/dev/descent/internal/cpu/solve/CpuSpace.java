package dev.descent.internal.cpu.solve;

import dev.descent.DType;
import dev.descent.internal.cpu.threads.ThreadPool;
import dev.descent.internal.memory.Span;
import dev.descent.internal.solve.Allocator;
import dev.descent.internal.solve.Cholesky;
import dev.descent.internal.solve.Matrix;
import dev.descent.internal.solve.Operation;
import dev.descent.internal.solve.Space;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Vectors in host memory. They are cut into chunks whose bounds depend on n alone, and the chunks'
 * sums are added in order, so the number of threads changes no bit.
 */
public final class CpuSpace<V> implements Space<V> {
  /** Work on the elements of one chunk. */
  private interface Chunk {
    void run(int chunk, long from, long to);
  }

  /**
   * Elements that a sweep takes of all its vectors before it moves on: what it reuses stays in L2.
   */
  private static final int BLOCK = 4_096;

  private static final int MIN_CHUNK = 4 * BLOCK;
  private static final int MAX_CHUNKS = 512;

  /** A dense matrix with fewer rows than this is not worth waking a thread for. */
  private static final int MIN_SHARED_ROWS = 256;

  private final Loops<V> loops;
  private final DType type;
  private final long size;
  private final long chunkSize;
  private final int chunks;
  private final boolean ownsWorkers;
  private @Nullable ThreadPool pool;

  /** Each chunk's sums. */
  private final double[][] partial;

  private CpuSpace(Loops<V> loops, DType type, long size, @Nullable ThreadPool pool) {
    this.loops = loops;
    this.type = type;
    this.size = size;
    this.pool = pool;
    ownsWorkers = pool == null;
    chunkSize = Math.ceilDiv(size, (long) MIN_CHUNK * MAX_CHUNKS) * MIN_CHUNK;
    chunks = (int) Math.ceilDiv(size, chunkSize);
    partial = new double[chunks][4];
  }

  /** Returns a space of Java arrays, which starts threads only when there is enough to share. */
  public static Space<double[]> ofArrays(int size) {
    return new CpuSpace<>(new ArrayLoops(), DType.F64, size, null);
  }

  public static Space<Span> ofSpans(
      DType type, long size, Allocator<Span> allocator, ThreadPool pool) {
    return new CpuSpace<>(SpanLoops.of(type, allocator), type, size, pool);
  }

  @Override
  public long size() {
    return size;
  }

  @Override
  public DType type() {
    return type;
  }

  @Override
  public V allocate() {
    return loops.vector(size);
  }

  @Override
  public Matrix<V> matrix() {
    List<V> rows = loops.rows(size);
    return new CpuMatrix<>(loops, rows, size < MIN_SHARED_ROWS ? null : pool());
  }

  @Override
  public Cholesky<V> cholesky() {
    return new CpuCholesky<>(loops, size, size < MIN_SHARED_ROWS ? null : pool());
  }

  @Override
  public double get(V vector, long index) {
    return loops.get(vector, index);
  }

  @Override
  public void set(V vector, long index, double value) {
    loops.set(vector, index, value);
  }

  @Override
  public void clear(V out) {
    share((_, from, to) -> loops.clear(out, from, to));
  }

  @Override
  public void add(V out, double a, V u, double b, V v) {
    share((_, from, to) -> loops.add(out, a, u, b, v, from, to));
  }

  @Override
  public void combine(V out, double[] weights, List<V> vectors) {
    share(
        (_, from, to) -> {
          for (long start = from; start < to; start += BLOCK) {
            loops.combine(out, weights, vectors, start, Math.min(to, start + BLOCK));
          }
        });
  }

  @Override
  public void dots(List<V> vectors, V a, V b, double[] sums) {
    int width = 4 * Math.ceilDiv(vectors.size(), 2);
    share(
        (chunk, from, to) -> {
          if (partial[chunk].length < width) {
            partial[chunk] = new double[width];
          }
          Arrays.fill(partial[chunk], 0, width, 0);
          for (long start = from; start < to; start += BLOCK) {
            addDots(vectors, a, b, partial[chunk], start, Math.min(to, start + BLOCK));
          }
        });
    for (int k = 0; k < 2 * vectors.size(); k++) {
      sums[k] = total(k);
    }
  }

  @Override
  public double dot(V u, V v) {
    share((chunk, from, to) -> partial[chunk][0] = loops.dot(u, v, from, to));
    return total(0);
  }

  @Override
  public double maxAbs(V u) {
    share(
        (chunk, from, to) -> {
          double largest = 0;
          for (long i = from; i < to; i++) {
            largest = Math.max(largest, Math.abs(loops.get(u, i)));
          }
          partial[chunk][0] = largest;
        });
    double largest = 0;
    for (double[] sums : partial) {
      largest = Math.max(largest, sums[0]);
    }
    return largest;
  }

  @Override
  public void map(Operation operation, V out, double a, V u, V v, V w, V z) {
    share((_, from, to) -> loops.map(operation, out, a, u, v, w, z, from, to));
  }

  @Override
  public void close() {
    if (ownsWorkers && pool != null) {
      pool.close();
    }
  }

  private void addDots(List<V> vectors, V a, V b, double[] sums, long from, long to) {
    int last = vectors.size() - 1;
    for (int k = 0; k <= last; k += 2) {
      // An odd vector out is taken twice, the second time into sums that nobody reads.
      loops.dots(vectors.get(k), vectors.get(Math.min(k + 1, last)), a, b, sums, 2 * k, from, to);
    }
  }

  private double total(int index) {
    double sum = 0;
    for (double[] sums : partial) {
      sum += sums[index];
    }
    return sum;
  }

  private void share(Chunk work) {
    if (chunks == 1) {
      loops.guard(() -> work.run(0, 0, size));
    } else {
      ThreadPool.Job job =
          (i, _) -> work.run(i, i * chunkSize, Math.min(size, (i + 1) * chunkSize));
      loops.guard(() -> pool().run(chunks, job));
    }
  }

  private ThreadPool pool() {
    if (pool == null) {
      pool = new ThreadPool(Runtime.getRuntime().availableProcessors());
    }
    return pool;
  }
}
