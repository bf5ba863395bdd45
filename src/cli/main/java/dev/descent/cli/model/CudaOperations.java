package dev.descent.cli.model;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.descent.DType;
import dev.descent.Tensor;
import dev.descent.internal.cuda.Cublas;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Launch;

/** cuBLAS and {@code classifier.cu}, where each field of an argument takes 8 bytes. */
final class CudaOperations implements Operations {
  private static final int THREADS = 256;

  private final Cublas cublas;
  private final Launch gather;
  private final Launch addBias;
  private final Launch gate;
  private final Launch crossEntropy;

  CudaOperations(CudaBackend cuda) {
    cublas = cuda.cublas();
    gather = launch(cuda, "gather", 5);
    addBias = launch(cuda, "add_bias", 5);
    gate = launch(cuda, "gate", 3);
    crossEntropy = launch(cuda, "cross_entropy", 8);
  }

  @Override
  public void gather(Feed feed, int first, Matrix images) {
    long order = at(feed.order, first);
    int size = images.size();
    run(gather, size, address(images), feed.pixels.address(), order, size, images.columns());
  }

  /** cuBLAS reads each row-major matrix as its transpose, so it forms rightᵀ × leftᵀ. */
  @Override
  public void multiply(Matrix left, Matrix right, Matrix product) {
    cublas.gemm(
        DType.F32,
        right.isTransposed(),
        left.isTransposed(),
        product.columns(),
        product.rows(),
        left.columns(),
        1,
        address(right),
        right.stride(),
        address(left),
        left.stride(),
        0,
        address(product),
        product.stride(),
        0);
  }

  @Override
  public void addBias(Matrix x, Matrix bias, float floor) {
    long floorBits = Double.doubleToLongBits(floor);
    run(addBias, x.size(), address(x), address(bias), x.size(), x.columns(), floorBits);
  }

  @Override
  public void gate(Matrix gradient, Matrix output) {
    run(gate, gradient.size(), address(gradient), address(output), gradient.size());
  }

  @Override
  public void crossEntropy(Matrix logits, Feed feed, int first, Tensor lossScale) {
    run(
        crossEntropy,
        logits.rows(),
        address(logits),
        feed.labels.address(),
        at(feed.order, first),
        lossScale.address(),
        at(feed.losses, first),
        at(feed.hits, first),
        logits.rows(),
        logits.columns());
  }

  private static Launch launch(CudaBackend cuda, String function, long fields) {
    return cuda.kernel(CudaOperations.class, "classifier", function).newLaunch(fields * Long.BYTES);
  }

  private static void run(Launch launch, int threads, long... fields) {
    for (int i = 0; i < fields.length; i++) {
      launch.arguments().setAtIndex(JAVA_LONG, i, fields[i]);
    }
    launch.run(Math.ceilDiv(threads, THREADS), THREADS, 0);
  }

  private static long address(Matrix matrix) {
    return matrix.tensor().address();
  }

  private static long at(Tensor vector, long index) {
    return vector.address() + index * vector.type().bytes();
  }
}
