package dev.descent.internal.cuda;

import static jcuda.driver.CUresult.CUDA_ERROR_NO_DEVICE;
import static jcuda.driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY;
import static jcuda.driver.CUresult.CUDA_SUCCESS;

import dev.descent.DeviceException;
import dev.descent.OutOfDeviceMemoryException;
import java.util.function.IntSupplier;
import java.util.stream.IntStream;
import jcuda.CudaException;
import jcuda.driver.CUresult;
import jcuda.driver.JCudaDriver;

/** Loads the NVIDIA driver, and turns its return codes into exceptions. */
final class Driver {
  static final String LIBRARY = "libcuda.so.1";

  private static boolean loaded;

  private Driver() {}

  /** Starts the driver and returns how many devices it has, or throws to say what is missing. */
  static int start() {
    CudaVersion kernels = CudaVersion.ofKernels();
    load();
    if (version().major() < kernels.major()) {
      throw tooOld();
    }
    int result = result(() -> JCudaDriver.cuInit(0));
    if (result == CUDA_ERROR_NO_DEVICE) {
      return 0;
    }
    check("Starting the CUDA driver", result);
    int[] count = {0};
    call("cuDeviceGetCount", () -> JCudaDriver.cuDeviceGetCount(count));
    return count[0];
  }

  static DeviceException tooOld() {
    return new DeviceException(
        ("CUDA is not available: the NVIDIA driver supports CUDA %1$s, but the kernels were"
                + " compiled by CUDA %2$s. Update the driver, or build Descent with an nvcc from 12.0"
                + " up to the driver's version")
            .formatted(version(), CudaVersion.ofKernels()));
  }

  /** Makes a call that needs no context. */
  static void call(String what, IntSupplier call) {
    check(what, result(call));
  }

  /** Returns a call's code, also where the application has turned JCuda's exceptions on. */
  static int result(IntSupplier call) {
    try {
      return call.getAsInt();
    } catch (CudaException e) {
      return IntStream.range(1, CUresult.CUDA_ERROR_UNKNOWN)
          .filter(code -> CUresult.stringFor(code).equals(e.getMessage()))
          .findFirst()
          .orElseThrow(() -> new DeviceException("A CUDA call failed: " + e.getMessage(), e));
    }
  }

  static void check(String what, int result) {
    if (result == CUDA_SUCCESS) {
      return;
    }
    String[] text = {"unknown error"};
    var _ = result(() -> JCudaDriver.cuGetErrorString(result, text));
    String message = "%s failed: %s (%s)".formatted(what, text[0], CUresult.stringFor(result));
    throw result == CUDA_ERROR_OUT_OF_MEMORY
        ? new OutOfDeviceMemoryException(message)
        : new DeviceException(message);
  }

  private static CudaVersion version() {
    int[] code = {0};
    call("cuDriverGetVersion", () -> JCudaDriver.cuDriverGetVersion(code));
    return CudaVersion.decode(code[0]);
  }

  private static synchronized void load() {
    if (loaded) {
      return;
    }
    // Asked first, because a JCuda class that has failed to load once can never be loaded again in
    // this JVM.
    if (Natives.library(LIBRARY).isEmpty()) {
      throw new DeviceException(
          "CUDA is not available: no NVIDIA driver was found (libcuda.so.1 cannot be loaded)");
    }
    Natives.initialize("jcuda.driver.JCudaDriver", Driver.class.getClassLoader(), "JCudaDriver");
    loaded = true;
  }
}
