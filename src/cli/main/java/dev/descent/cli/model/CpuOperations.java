package dev.descent.cli.model;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import dev.descent.Tensor;
import dev.descent.internal.cpu.CpuBackend;
import dev.descent.internal.cpu.matrix.MatrixProduct;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.ref.Reference;

/** The Java twin of {@code kernels/classifier.cu}, and the matrix product. */
final class CpuOperations implements Operations {
  private final MatrixProduct product;
  private final int threads;
  private MemorySegment scratch = MemorySegment.NULL;

  CpuOperations(CpuBackend cpu) {
    product = new MatrixProduct(cpu.pool());
    threads = cpu.pool().threads();
  }

  @Override
  public void gather(Feed feed, int first, TensorMatrix images) {
    MemorySegment pixels = feed.pixels.segment();
    MemorySegment target = images.tensor().segment();
    int width = images.columns();
    for (int row = 0; row < images.rows(); row++) {
      long from = example(feed, first + row) * width;
      long to = (long) row * width;
      for (int j = 0; j < width; j++) {
        set(target, to + j, Byte.toUnsignedInt(pixels.get(JAVA_BYTE, from + j)) * (1f / 255));
      }
    }
  }

  @Override
  public void multiply(TensorMatrix left, TensorMatrix right, TensorMatrix result) {
    long bytes = MatrixProduct.scratchBytes(threads, result.columns(), left.columns());
    if (scratch.byteSize() < bytes) {
      scratch = Arena.ofAuto().allocate(bytes, 64);
    }
    try {
      product
          .workIn(scratch.address())
          .left(left.tensor().address(), left.isTransposed())
          .right(right.tensor().address(), right.isTransposed())
          .into(result.tensor().address(), result.rows(), result.columns(), left.columns());
    } finally {
      Reference.reachabilityFence(this); // The product holds only the scratch's address.
    }
  }

  @Override
  public void addBias(TensorMatrix x, TensorMatrix bias, float floor) {
    MemorySegment values = x.tensor().segment();
    MemorySegment biases = bias.tensor().segment();
    int width = x.columns();
    for (long start = 0; start < x.size(); start += width) {
      for (int j = 0; j < width; j++) {
        set(values, start + j, Math.max(get(values, start + j) + get(biases, j), floor));
      }
    }
  }

  @Override
  public void reluBackward(TensorMatrix gradient, TensorMatrix output) {
    MemorySegment gradients = gradient.tensor().segment();
    MemorySegment outputs = output.tensor().segment();
    // An output is never negative, so its sign is the 0 or 1 mask, and no branch is needed.
    for (int i = 0, size = gradient.size(); i < size; i++) {
      set(gradients, i, get(gradients, i) * Math.signum(get(outputs, i)));
    }
  }

  @Override
  public void crossEntropy(TensorMatrix logits, Feed feed, int first, Tensor lossScale) {
    float scale = get(lossScale.segment(), 0) / logits.rows();
    long rowBytes = (long) Float.BYTES * logits.columns();
    for (int row = 0; row < logits.rows(); row++) {
      MemorySegment values = logits.tensor().segment().asSlice(row * rowBytes, rowBytes);
      crossEntropy(values, logits.columns(), feed, first + row, scale);
    }
  }

  private static void crossEntropy(
      MemorySegment logits, int classes, Feed feed, int position, float scale) {
    int label = Byte.toUnsignedInt(feed.labels.segment().get(JAVA_BYTE, example(feed, position)));
    int best = 0;
    for (int j = 1; j < classes; j++) {
      best = get(logits, j) > get(logits, best) ? j : best;
    }
    float top = get(logits, best);
    float sum = 0;
    for (int j = 0; j < classes; j++) {
      sum += exp(get(logits, j) - top);
    }
    set(feed.losses.segment(), position, (float) StrictMath.log(sum) - (get(logits, label) - top));
    set(feed.hits.segment(), position, best == label ? 1 : 0);
    for (int j = 0; j < classes; j++) {
      set(logits, j, (exp(get(logits, j) - top) / sum - (j == label ? 1 : 0)) * scale);
    }
  }

  /** Strict, so that a run gives the same bits on every machine. */
  private static float exp(float x) {
    return (float) StrictMath.exp(x);
  }

  private static long example(Feed feed, int position) {
    return feed.order.segment().getAtIndex(JAVA_INT, position);
  }

  private static float get(MemorySegment floats, long index) {
    return floats.getAtIndex(JAVA_FLOAT_UNALIGNED, index);
  }

  private static void set(MemorySegment floats, long index, float value) {
    floats.setAtIndex(JAVA_FLOAT_UNALIGNED, index, value);
  }
}
