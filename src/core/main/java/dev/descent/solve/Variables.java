package dev.descent.solve;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import java.util.List;

/** The caller's tensors, which the solver sees laid end to end as one vector. */
record Variables(List<Tensor> tensors) {
  private static final long DEFAULT_STREAM = 0;

  static Variables of(Tensor x) {
    check("x", x);
    return new Variables(List.of(x));
  }

  static void check(String name, Tensor tensor) {
    if (tensor.type() != DType.F32 && tensor.type() != DType.F64) {
      throw new IllegalArgumentException(name + " holds " + tensor + "; a solver needs F32 or F64");
    }
    if (DeviceTensor.spanOf(tensor).memory().isReadOnly()) {
      throw new IllegalArgumentException(name + " is read-only, but the solver writes to it");
    }
  }

  Device device() {
    return tensors.getFirst().device();
  }

  DType type() {
    return tensors.getFirst().type();
  }

  long size() {
    return tensors.stream().mapToLong(Tensor::size).sum();
  }

  long[] shape() {
    return tensors.size() == 1 ? tensors.getFirst().shape() : new long[] {size()};
  }

  void gather(Span vector) {
    copy(vector, true);
  }

  void scatter(Span vector) {
    copy(vector, false);
  }

  private void copy(Span vector, boolean gather) {
    Backend backend = BackendDevice.backendOf(device());
    long offset = 0;
    for (Tensor tensor : tensors) {
      Span own = DeviceTensor.spanOf(tensor);
      Span part = vector.slice(offset, own.size());
      backend.copy(gather ? own : part, gather ? part : own, DEFAULT_STREAM);
      offset += own.size();
    }
  }
}
