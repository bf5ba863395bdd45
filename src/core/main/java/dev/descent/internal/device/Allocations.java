package dev.descent.internal.device;

import dev.descent.DType;
import dev.descent.Tensor;
import java.util.ArrayList;
import java.util.List;

/** Tensors that are freed together. */
public final class Allocations implements AutoCloseable {
  private final BackendDevice device;
  private final List<Tensor> tensors = new ArrayList<>();
  private long offloadedBytes;

  public Allocations(BackendDevice device) {
    this.device = device;
  }

  public DeviceTensor allocate(DType type, long size) {
    return allocate(type, size, false);
  }

  /** Allocates on the device or, if {@code offloaded}, in host memory that the device can reach. */
  public DeviceTensor allocate(DType type, long size, boolean offloaded) {
    DeviceTensor tensor = device.allocateUntracked(type, Shape.of(size), offloaded);
    tensors.add(tensor);
    offloadedBytes += offloaded ? tensor.byteSize() : 0;
    return tensor;
  }

  /** Returns how many of the {@link #bytes} are offloaded. */
  public long offloadedBytes() {
    return offloadedBytes;
  }

  public List<Tensor> tensors() {
    return List.copyOf(tensors);
  }

  public long bytes() {
    return tensors.stream().mapToLong(Tensor::byteSize).sum();
  }

  @Override
  public void close() {
    tensors.forEach(Tensor::close);
    tensors.clear();
    offloadedBytes = 0;
  }
}
