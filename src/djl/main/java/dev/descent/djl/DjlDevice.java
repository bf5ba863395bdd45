package dev.descent.djl;

import static dev.descent.adapter.ModelParameter.refuse;

import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.pytorch.engine.PtEngine;
import ai.djl.pytorch.engine.PtNDArray;
import ai.djl.pytorch.jni.JniUtils;
import dev.descent.DType;
import dev.descent.Device;
import dev.descent.DeviceException;
import dev.descent.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** One of DJL's devices as Descent's, with PyTorch's number of threads or its current stream. */
record DjlDevice(ai.djl.Device where, Device device, @Nullable MemorySegment streamFunction)
    implements AutoCloseable {
  static DjlDevice open(ai.djl.Device where) {
    if (where.isGpu()) {
      MemorySegment streamFunction = LibTorch.findCurrentStream();
      return new DjlDevice(where, Device.cuda(where.getDeviceId()), streamFunction);
    }
    if (!where.getDeviceType().equals(ai.djl.Device.Type.CPU)) {
      throw new IllegalArgumentException(
          "The model is on " + where + "; Descent runs on the CPU and on CUDA");
    }
    return new DjlDevice(where, Device.cpu(JniUtils.getNumThreads()), null);
  }

  long stream() {
    return streamFunction == null ? 0 : LibTorch.currentStream(streamFunction, where.getDeviceId());
  }

  /** Returns a view of the tensor's memory, or throws if it cannot be updated in place. */
  Tensor wrap(String name, String role, TorchTensor tensor) {
    DType type = tensor.type();
    if (type == null) {
      throw refuse(name, "its " + role + " is not FLOAT32, BFLOAT16 or FLOAT16");
    }
    if (!tensor.isOn(where)) {
      throw refuse(
          name,
          "its %s is not on %s. Descent trains on one device; choose it with optDevices"
              .formatted(role, where));
    }
    if (!tensor.isContiguous()) {
      throw refuse(
          name,
          "its %s is not contiguous, so it cannot be updated in place. Copy it to a new array"
              .formatted(role));
    }
    long[] shape = tensor.shape();
    long bytes = new Shape(shape).size() * type.bytes();
    return device.wrap(MemorySegment.ofAddress(tensor.address()).reinterpret(bytes), type, shape);
  }

  /** Runs the start-up check, and also verifies that DJL's handles are libtorch tensor pointers. */
  float[] probe(float[] values, Consumer<Tensor> update) {
    try (NDManager manager = NDManager.newBaseManager(where, PtEngine.ENGINE_NAME)) {
      PtNDArray all = (PtNDArray) manager.create(values);
      PtNDArray tail = (PtNDArray) all.get("1:");
      try (TorchTensor tensor = TorchTensor.of(tail);
          TorchTensor strided = TorchTensor.of((PtNDArray) all.get("::2"))) {
        long version = tensor.version();
        tail.addi(0);
        if (tensor.type() != DType.F32
            || !Arrays.equals(tensor.shape(), tail.getShape().getShape())
            || strided.isContiguous()
            || tensor.version() != version + 1
            || TorchTensor.identity(tail) == TorchTensor.identity(all)) {
          throw new DeviceException(
              "libtorch and DJL describe a tensor differently. Descent is tested with DJL 0.36.0 on"
                  + " PyTorch 2.7.1");
        }
        update.accept(tensor.view(this, "probe", "weight"));
        return all.toFloatArray();
      }
    }
  }

  @Override
  public void close() {
    device.close();
  }
}
