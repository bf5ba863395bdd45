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
  private static final StructType RELU_BACKWARD_ARGS =
      StructType.in(FILE, "ReluBackwardArgs").pointer("gradient", "output").int64("size");
  private static final StructType LOSS_ARGS =
      StructType.in(FILE, "LossArgs")
          .pointer("logits", "labels", "order", "loss_scale", "losses", "hits")
          .int64("rows", "classes");

  private final Cublas cublas;
  private final Launch gather;
  private final Launch addBias;
  private final Launch reluBackward;
  private final Launch crossEntropy;

  CudaOperations(CudaBackend cuda) {
    cublas = cuda.cublas();
    gather = launch(cuda, "gather", GATHER_ARGS);
    addBias = launch(cuda, "add_bias", BIAS_ARGS);
    reluBackward = launch(cuda, "relu_backward", RELU_BACKWARD_ARGS);
    crossEntropy = launch(cuda, "cross_entropy", LOSS_ARGS);
  }

  @Override
  public void gather(Feed feed, int first, TensorMatrix images) {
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
  public void multiply(TensorMatrix left, TensorMatrix right, TensorMatrix product) {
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
  public void addBias(TensorMatrix x, TensorMatrix bias, float floor) {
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
  public void reluBackward(TensorMatrix gradient, TensorMatrix output) {
    reluBackward
        .arguments()
        .set("gradient", address(gradient))
        .set("output", address(output))
        .set("size", gradient.size());
    run(reluBackward, gradient.size());
  }

  @Override
  public void crossEntropy(TensorMatrix logits, Feed feed, int first, Tensor lossScale) {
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

  private static long address(TensorMatrix matrix) {
    return matrix.tensor().address();
  }

  private static long at(Tensor vector, long index) {
    return vector.address() + index * vector.type().bytes();
  }
}
