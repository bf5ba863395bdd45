package dev.descent.internal.cuda.solve;

import static dev.descent.internal.cuda.solve.CudaSpace.STREAM;
import static dev.descent.internal.cuda.solve.CudaSpace.address;

import dev.descent.DType;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Launch;
import dev.descent.internal.cuda.Structs;
import dev.descent.internal.memory.Span;
import dev.descent.internal.solve.Operation;

/** Launches the element-wise kernel of {@code kernels/solve_dense.cu}. */
final class Elements {
  private static final int THREADS = 128;
  private static final int MAX_BLOCKS = 2_048;

  private final Launch launch;

  Elements(CudaBackend cuda, DType type) {
    launch = cuda.kernel("solve_dense", "map_" + type).newLaunch(Structs.MAP_ARGS);
  }

  /**
   * Runs over as many elements as {@code v} has. Where {@code out} or {@code u} is a square matrix
   * of that order, its diagonal is meant.
   */
  void map(Operation operation, Span out, Span u, Span v, double value) {
    map(operation, out, value, u, v, v, v);
  }

  @SuppressWarnings("EnumOrdinal") // The order mirrors a C enum.
  void map(Operation operation, Span out, double value, Span u, Span v, Span w, Span z) {
    long size = v.size();
    launch
        .arguments()
        .set("operation", operation.ordinal())
        .set("size", size)
        .set("out", address(out))
        .set("outStride", out.size() == size ? 1 : size + 1)
        .set("u", address(u))
        .set("uStride", u.size() == size ? 1 : size + 1)
        .set("v", address(v))
        .set("w", address(w))
        .set("z", address(z))
        .set("a", value);
    int blocks = (int) Math.min(Math.ceilDiv(size, THREADS), MAX_BLOCKS);
    launch.run(blocks, (int) Math.min(size, THREADS), STREAM);
  }
}
