package dev.descent;

import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.Backends;
import dev.descent.internal.device.NvidiaGpus;
import java.lang.foreign.MemorySegment;

/**
 * The processor and memory where tensors live and steps run: the CPU or one CUDA GPU.
 *
 * <p>A device may be used from any thread. Closing it closes its optimizers and frees the tensors
 * that it allocated.
 */
public interface Device extends AutoCloseable {
  /**
   * Opens CUDA device 0 if that works, and otherwise the CPU. Logs the choice and its reason, as a
   * warning if there is a GPU that cannot be used.
   */
  static Device auto() {
    System.Logger log = System.getLogger(Device.class.getName());
    try {
      Device device = cuda(0);
      log.log(System.Logger.Level.INFO, "Using {0}", device);
      return device;
    } catch (DeviceException noCuda) {
      Device device = cpu();
      if (NvidiaGpus.anyPresent()) {
        log.log(
            System.Logger.Level.WARNING,
            "Using {0}, although this host has a GPU. {1}",
            device,
            noCuda.getMessage());
      } else {
        log.log(System.Logger.Level.INFO, "Using {0}. {1}", device, noCuda.getMessage());
      }
      return device;
    }
  }

  /** Opens the CPU with one thread for each processor. */
  static Device cpu() {
    return cpu(Runtime.getRuntime().availableProcessors());
  }

  /**
   * Opens the CPU. Results do not depend on the number of threads.
   *
   * @param threads how many threads share a step, the caller's included
   * @throws DeviceException if the JVM lacks {@code --add-modules jdk.incubator.vector}
   */
  static Device cpu(int threads) {
    if (threads < 1) {
      throw new IllegalArgumentException("threads is " + threads + "; it must be at least 1");
    }
    return new BackendDevice(Backends.cpu(threads));
  }

  /**
   * Opens a CUDA device on its primary context, which other libraries in the process share.
   *
   * @throws DeviceException if there is no such device, no suitable driver, or no {@code
   *     descent-cuda} on the class path
   */
  static Device cuda(int ordinal) {
    if (ordinal < 0) {
      throw new IllegalArgumentException("ordinal is " + ordinal + "; it must be at least 0");
    }
    return new BackendDevice(Backends.cuda().open(ordinal));
  }

  /**
   * Returns how many CUDA devices there are, which is 0 without a driver or {@code descent-cuda}.
   */
  static int cudaCount() {
    try {
      return Backends.cuda().deviceCount();
    } catch (DeviceException noCuda) {
      return 0;
    }
  }

  /** Returns whether this is a CUDA device. */
  boolean isCuda();

  /**
   * Allocates a zero-filled tensor, which is freed by its {@code close()} or with the device.
   *
   * @throws OutOfDeviceMemoryException if it does not fit
   */
  Tensor allocate(DType type, long... shape);

  /**
   * Wraps the caller's contiguous, row-major memory, which is neither copied nor freed.
   *
   * @param memory at least as many bytes as the shape needs. On CUDA it holds a device address, and
   *     may be a bare {@link MemorySegment#ofAddress}: the size is then checked against the
   *     driver's allocation
   */
  Tensor wrap(MemorySegment memory, DType type, long... shape);

  /** Describes a Java array as a vector that is updated in place. For the CPU only. */
  default Tensor wrap(float[] values) {
    return wrap(MemorySegment.ofArray(values), DType.F32, values.length);
  }

  /** Waits until the device has finished all work, on every stream. */
  void synchronize();

  /** Closes this device's optimizers and frees its tensors. A second call does nothing. */
  @Override
  void close();
}
