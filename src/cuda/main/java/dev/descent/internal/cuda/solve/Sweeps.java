package dev.descent.internal.cuda.solve;

import static dev.descent.internal.cuda.solve.CudaSpace.STREAM;
import static dev.descent.internal.cuda.solve.CudaSpace.address;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;

import dev.descent.DType;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Launch;
import dev.descent.internal.cuda.PinnedBuffer;
import dev.descent.internal.cuda.Struct;
import dev.descent.internal.cuda.Structs;
import dev.descent.internal.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;

/** Launches {@code kernels/solve.cu}. A reduction takes two launches and one wait. */
final class Sweeps {
  // The constants of the kernels.
  private static final int THREADS = 128;
  private static final int MAX_VECTORS = Structs.SWEEP_ARGS.lengthOf("vectors");
  private static final int GROUP = 4;

  private static final int WARP = 32;

  /** Enough to fill the largest GPUs. It is fixed, so that every GPU adds in the same order. */
  private static final int MAX_BLOCKS = 2_048;

  private final CudaBackend cuda;
  private final DType type;
  private final long size;
  private final Launch combine;
  private final Launch dots;
  private final Launch largest;
  private final Launch finishSum;
  private final Launch finishLargest;
  private final MemorySegment partial;
  private final PinnedBuffer results;

  Sweeps(CudaBackend cuda, DType type, long size, Arena arena) {
    this.cuda = cuda;
    this.type = type;
    this.size = size;
    combine = launch("combine_" + type);
    dots = launch("dots_" + type);
    largest = launch("largest_" + type);
    finishSum = launch("finish_sum");
    finishLargest = launch("finish_largest");
    partial = cuda.allocate(2L * MAX_VECTORS * blocks(size) * Double.BYTES, arena);
    results = cuda.allocatePinned(2L * MAX_VECTORS * Double.BYTES, arena);
  }

  /** out = Σ weights[k] vectors[k], of any length. Past the first 32, no vector may be out. */
  void combine(Span out, double[] weights, List<Span> vectors) {
    Struct arguments = combine.arguments();
    for (int k = 0; k < vectors.size(); ) {
      int slot = 0;
      if (k > 0) {
        setTerm(arguments, slot++, 1, out);
      }
      for (; slot < MAX_VECTORS && k < vectors.size(); k++) {
        setTerm(arguments, slot++, weights[k], vectors.get(k));
      }
      setHead(combine, out.size(), slot, address(out), 0, 0);
      combine.run(1, blocks(out.size()), threads(out.size()), STREAM);
    }
  }

  void dots(List<Span> vectors, Span a, Span b, double[] sums) {
    for (int first = 0; first < vectors.size(); first += MAX_VECTORS) {
      int count = Math.min(MAX_VECTORS, vectors.size() - first);
      for (int k = 0; k < count; k++) {
        setTerm(dots.arguments(), k, 0, vectors.get(first + k));
      }
      setHead(dots, size, count, partial.address(), address(a), address(b));
      dots.run(Math.ceilDiv(count, GROUP), blocks(size), threads(size), STREAM);
      finish(finishSum, 2 * count);
      MemorySegment.copy(results.host(), JAVA_DOUBLE, 0, sums, 2 * first, 2 * count);
    }
  }

  double largest(Span u) {
    setHead(largest, size, 0, partial.address(), address(u), 0);
    largest.run(1, blocks(size), threads(size), STREAM);
    finish(finishLargest, 1);
    return results.host().get(JAVA_DOUBLE, 0);
  }

  private void finish(Launch launch, int rows) {
    setHead(launch, blocks(size), 0, results.deviceAddress(), partial.address(), 0);
    launch.run(rows, Math.min(blocks(size), THREADS), STREAM);
    cuda.synchronize(STREAM);
  }

  private int blocks(long elements) {
    return (int) Math.min(Math.ceilDiv(elements * type.bytes(), 4L * 16 * THREADS), MAX_BLOCKS);
  }

  private static int threads(long elements) {
    return elements <= THREADS ? WARP : THREADS;
  }

  private Launch launch(String function) {
    return cuda.kernel("solve", function).newLaunch(Structs.SWEEP_ARGS);
  }

  private static void setHead(Launch launch, long size, long count, long out, long a, long b) {
    launch
        .arguments()
        .set("size", size)
        .set("count", count)
        .set("out", out)
        .set("a", a)
        .set("b", b);
  }

  private static void setTerm(Struct arguments, int slot, double weight, Span vector) {
    arguments.set("vectors", slot, address(vector)).set("weights", slot, weight);
  }
}
