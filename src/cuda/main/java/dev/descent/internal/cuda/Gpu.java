package dev.descent.internal.cuda;

import static java.nio.charset.StandardCharsets.UTF_8;
import static jcuda.driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;

import dev.descent.DeviceException;
import java.util.HashMap;
import java.util.Map;
import jcuda.driver.CUdevice;
import jcuda.driver.JCudaDriver;

/**
 * What all users of one CUDA device share. It stays until the process ends, as in the CUDA runtime:
 * opening a device again is then cheap, and no launch or captured graph can outlive its code.
 */
record Gpu(
    String description,
    int multiprocessors,
    Context context,
    Modules modules,
    DeviceMemory memory,
    Transfers transfers,
    DeviceCopies copies) {
  private static final Map<Integer, Gpu> OPENED = new HashMap<>();

  static synchronized Gpu open(int ordinal) {
    int count = Driver.start();
    if (ordinal >= count) {
      throw new DeviceException(
          "There is no CUDA device %d: the driver sees %d (CUDA_VISIBLE_DEVICES can hide some)"
              .formatted(ordinal, count));
    }
    return OPENED.computeIfAbsent(ordinal, Gpu::create);
  }

  private static Gpu create(int ordinal) {
    CUdevice device = new CUdevice();
    Driver.call("cuDeviceGet", () -> JCudaDriver.cuDeviceGet(device, ordinal));
    byte[] name = new byte[256];
    Driver.call("cuDeviceGetName", () -> JCudaDriver.cuDeviceGetName(name, name.length, device));
    String description =
        "cuda:%d (%s)".formatted(ordinal, new String(name, UTF_8).replaceFirst("(?s)\0.*", ""));
    int[] multiprocessors = {0};
    Driver.call(
        "cuDeviceGetAttribute",
        () ->
            JCudaDriver.cuDeviceGetAttribute(
                multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    Context context = new Context(device);
    Modules modules = new Modules(context, description);
    // This loads a module, so a GPU that cannot run the kernels is refused now and not in a step.
    DeviceCopies copies = new DeviceCopies(context, modules, multiprocessors[0]);
    DeviceMemory memory = new DeviceMemory(context, ordinal);
    Transfers transfers = new Transfers(context, memory);
    return new Gpu(description, multiprocessors[0], context, modules, memory, transfers, copies);
  }
}
