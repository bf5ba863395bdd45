package dev.descent.internal.backend;

/** The service through which core finds the CUDA back end without depending on it. */
public interface CudaProvider {
  /**
   * Opens a device.
   *
   * @throws dev.descent.DeviceException naming the cause, if that is not possible
   */
  Backend open(int ordinal);

  /**
   * Returns the number of devices.
   *
   * @throws dev.descent.DeviceException if there is no suitable driver, or the jar is CPU-only
   */
  int deviceCount();
}
