package dev.descent.cli.model;

import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.internal.cpu.CpuBackend;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.device.BackendDevice;

/** All that the classifier asks of a device. On CUDA each is queued on the default stream. */
interface Operations {
  static Operations on(Device device) {
    return device.isCuda()
        ? new CudaOperations((CudaBackend) BackendDevice.backendOf(device))
        : new CpuOperations((CpuBackend) BackendDevice.backendOf(device));
  }

  /** Fills the rows with the feed's images from position {@code first} on, scaled to [0, 1]. */
  void gather(Feed feed, int first, TensorMatrix images);

  /** product = left × right. */
  void multiply(TensorMatrix left, TensorMatrix right, TensorMatrix product);

  /** x = max(x + bias, floor), in each row. */
  void addBias(TensorMatrix x, TensorMatrix bias, float floor);

  /** ReLU's backward pass: zeroes the gradient wherever the output is not positive. */
  void reluBackward(TensorMatrix gradient, TensorMatrix output);

  /**
   * Records each row's cross-entropy, and whether its prediction is right, in the feed, from
   * position {@code first} on, and replaces the logits by the gradient of {@code lossScale} × their
   * mean loss.
   */
  void crossEntropy(TensorMatrix logits, Feed feed, int first, Tensor lossScale);
}
