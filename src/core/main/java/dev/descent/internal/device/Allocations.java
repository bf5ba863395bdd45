package dev.descent.internal.device;

import dev.descent.DType;
import dev.descent.Tensor;
import java.util.ArrayList;
import java.util.List;

/** Tensors that are freed together. */
public final class Allocations implements AutoCloseable {
  private final BackendDevice device;
  private final List<Tensor> tensors = new ArrayList<>();

  public Allocations(BackendDevice device) {
    this.device = device;
  }

  public DeviceTensor allocate(DType type, long size) {
    DeviceTensor tensor = device.allocateUntracked(type, Shape.of(size));
    tensors.add(tensor);
    return tensor;
  }

  public long bytes() {
    return tensors.stream().mapToLong(Tensor::byteSize).sum();
  }

  @Override
  public void close() {
    tensors.forEach(Tensor::close);
    tensors.clear();
  }
}
