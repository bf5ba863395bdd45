package dev.descent.internal.cuda.solve;

import dev.descent.DType;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.memory.Span;
import dev.descent.internal.solve.Allocator;
import dev.descent.internal.solve.Cholesky;
import dev.descent.internal.solve.Matrix;
import dev.descent.internal.solve.Operation;
import dev.descent.internal.solve.Space;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;

/** Vectors in a GPU's memory. Only the calls that return a number wait for the device. */
public final class CudaSpace implements Space<Span> {
  static final long STREAM = 0;

  private final CudaBackend cuda;
  private final DType type;
  private final long size;
  private final Allocator<Span> allocator;
  private final Arena arena = Arena.ofShared();
  private final Sweeps sweeps;
  private final Elements elements;

  public CudaSpace(CudaBackend cuda, DType type, long size, Allocator<Span> allocator) {
    this.cuda = cuda;
    this.type = type;
    this.size = size;
    this.allocator = allocator;
    try {
      sweeps = new Sweeps(cuda, type, size, arena);
      elements = new Elements(cuda, type);
    } catch (RuntimeException e) {
      arena.close();
      throw e;
    }
  }

  /** Returns where a span lies, unless the objective has closed the device under the solver. */
  static long address(Span span) {
    if (!span.memory().scope().isAlive()) {
      throw new IllegalStateException("The device was closed during a solve");
    }
    return span.address();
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
  public Span allocate() {
    return allocator.allocate(1, size);
  }

  @Override
  public Matrix<Span> matrix() {
    Span storage = allocator.allocate(size, size);
    return new CudaMatrix(this, cuda.cublas(), elements, storage);
  }

  @Override
  public Cholesky<Span> cholesky() {
    return new CudaCholesky(this, cuda, elements, allocator, arena);
  }

  @Override
  public double get(Span vector, long index) {
    Span host = new Span(MemorySegment.ofArray(new long[1]), type).slice(0, 1);
    cuda.download(vector.slice(index, 1).memory(), host.memory());
    return host.get(0);
  }

  @Override
  public void set(Span vector, long index, double value) {
    Span element = vector.slice(index, 1);
    elements.map(Operation.FILL, element, element, element, value);
  }

  @Override
  public void clear(Span out) {
    cuda.fill(address(out), (byte) 0, out.memory().byteSize(), STREAM);
  }

  @Override
  public void add(Span out, double a, Span u, double b, Span v) {
    sweeps.combine(out, new double[] {a, b}, List.of(u, v));
  }

  @Override
  public void combine(Span out, double[] weights, List<Span> vectors) {
    sweeps.combine(out, weights, vectors);
  }

  @Override
  public void dots(List<Span> vectors, Span a, Span b, double[] sums) {
    sweeps.dots(vectors, a, b, sums);
  }

  @Override
  public double dot(Span u, Span v) {
    double[] sums = new double[2];
    dots(List.of(u), v, v, sums);
    return sums[0];
  }

  @Override
  public double maxAbs(Span u) {
    return sweeps.largest(u);
  }

  @Override
  public void map(Operation operation, Span out, double a, Span u, Span v, Span w, Span z) {
    elements.map(operation, out, a, u, v, w, z);
  }

  @Override
  public void close() {
    arena.close();
  }
}
