package dev.descent.internal.cuda;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.internal.device.BackendDevice;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;

/** Gives each test an open CUDA device, and the kernels of {@code probe.cu}. */
@NeedsCuda
abstract class OnCuda {
  static final StructType PROBE_ARGS =
      StructType.in("probe.cu", "Args").pointer("data").int64("index").float32("value");

  Device device;
  CudaBackend cuda;

  @BeforeEach
  void openDevice() {
    device = Device.cuda(0);
    cuda = (CudaBackend) BackendDevice.backendOf(device);
  }

  @AfterEach
  void closeDevice() {
    device.close();
  }

  Tensor floats(float... values) {
    Tensor tensor = device.allocate(DType.F32, values.length);
    tensor.copyFrom(values);
    return tensor;
  }

  Launch probe(String function, long address, long index, float value) {
    Launch launch = cuda.kernel("probe", function).newLaunch(PROBE_ARGS);
    launch.arguments().set("data", address).set("index", index).set("value", value);
    return launch;
  }

  static float[] counting(int size) {
    float[] values = new float[size];
    for (int i = 0; i < size; i++) {
      values[i] = i;
    }
    return values;
  }
}
