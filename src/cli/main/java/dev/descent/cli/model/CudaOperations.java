package dev.descent.cli.model;

import dev.descent.DType;
import dev.descent.Tensor;
import dev.descent.internal.cuda.Cublas;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Launch;
import dev.descent.internal.cuda.StructType;

/** cuBLAS and {@code classifier.cu}. */
final class CudaOperations implements Operations {
  private static final int THREADS = 256;
  private static final String FILE = "classifier.cu";
  private static final StructType GATHER_ARGS =
      StructType.in(FILE, "GatherArgs").pointer("images", "pixels", "order").int64("size", "width");
  private static final StructType BIAS_ARGS =
      StructType.in(FILE, "BiasArgs").pointer("x", "bias").int64("size", "width").float64("floor");
  private static final StructType GATE_ARGS =
      StructType.in(FILE, "GateArgs").pointer("gradient", "output").int64("size");
  private static final StructType LOSS_ARGS =
      StructType.in(FILE, "LossArgs")
          .pointer("logits", "labels", "order", "loss_scale", "losses", "hits")
          .int64("rows", "classes");

  private final Cublas cublas;
  private final Launch gather;
  private final Launch addBias;
  private final Launch gate;
  private final Launch crossEntropy;

  CudaOperations(CudaBackend cuda) {
    cublas = cuda.cublas();
    gather = launch(cuda, "gather", GATHER_ARGS);
    addBias = launch(cuda, "add_bias", BIAS_ARGS);
    gate = launch(cuda, "gate", GATE_ARGS);
    crossEntropy = launch(cuda, "cross_entropy", LOSS_ARGS);
  }

  @Override
  public void gather(Feed feed, int first, Matrix images) {
    gather
        .arguments()
        .set("images", address(images))
        .set("pixels", feed.pixels.address())
        .set("order", at(feed.order, first))
        .set("size", images.size())
        .set("width", images.columns());
    run(gather, images.size());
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
    addBias
        .arguments()
        .set("x", address(x))
        .set("bias", address(bias))
        .set("size", x.size())
        .set("width", x.columns())
        .set("floor", floor);
    run(addBias, x.size());
  }

  @Override
  public void gate(Matrix gradient, Matrix output) {
    gate.arguments()
        .set("gradient", address(gradient))
        .set("output", address(output))
        .set("size", gradient.size());
    run(gate, gradient.size());
  }

  @Override
  public void crossEntropy(Matrix logits, Feed feed, int first, Tensor lossScale) {
    crossEntropy
        .arguments()
        .set("logits", address(logits))
        .set("labels", feed.labels.address())
        .set("order", at(feed.order, first))
        .set("loss_scale", lossScale.address())
        .set("losses", at(feed.losses, first))
        .set("hits", at(feed.hits, first))
        .set("rows", logits.rows())
        .set("classes", logits.columns());
    run(crossEntropy, logits.rows());
  }

  private static Launch launch(CudaBackend cuda, String function, StructType arguments) {
    return cuda.kernel(CudaOperations.class, "classifier", function).newLaunch(arguments);
  }

  private static void run(Launch launch, int threads) {
    launch.run(Math.ceilDiv(threads, THREADS), THREADS, 0);
  }

  private static long address(Matrix matrix) {
    return matrix.tensor().address();
  }

  private static long at(Tensor vector, long index) {
    return vector.address() + index * vector.type().bytes();
  }
}
