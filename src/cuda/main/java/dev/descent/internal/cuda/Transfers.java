package dev.descent.internal.cuda;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.JCudaDriver;

/**
 * Copies between host and device through a pinned buffer. The driver would stage pageable memory
 * likewise, but this way Java checks each access to the caller's segment, whatever its kind, and an
 * upload has arrived when the driver returns. The driver tells from each address where it lies, so
 * offloaded state is copied in the same way.
 */
final class Transfers {
  private static final long STAGE_BYTES = 4 << 20;

  private final Context context;
  private final MemorySegment stage;
  private final CUdeviceptr stagePointer;

  Transfers(Context context, DeviceMemory memory) {
    this.context = context;
    this.stage = memory.allocatePinned(STAGE_BYTES, Arena.global()).host();
    this.stagePointer = Handles.pointer(stage.address());
  }

  void upload(MemorySegment host, MemorySegment device) {
    inStages(
        host,
        device,
        (offset, bytes) -> {
          MemorySegment.copy(host, offset, stage, 0, bytes);
          var target = Handles.pointer(device.address() + offset);
          context.call(
              "Copying to the device", () -> JCudaDriver.cuMemcpy(target, stagePointer, bytes));
        });
  }

  void download(MemorySegment device, MemorySegment host) {
    inStages(
        host,
        device,
        (offset, bytes) -> {
          var source = Handles.pointer(device.address() + offset);
          context.call(
              "Copying to the host", () -> JCudaDriver.cuMemcpy(stagePointer, source, bytes));
          MemorySegment.copy(stage, 0, host, offset, bytes);
        });
  }

  private interface StagedCopy {
    void copy(long offset, long bytes);
  }

  private void inStages(MemorySegment host, MemorySegment device, StagedCopy stagedCopy) {
    long bytes = host.byteSize();
    if (bytes != device.byteSize()) {
      throw new IllegalArgumentException(
          "The host has %d bytes but the device %d".formatted(bytes, device.byteSize()));
    }
    context.synchronize();
    for (long offset = 0; offset < bytes; offset += STAGE_BYTES) {
      synchronized (this) {
        stagedCopy.copy(offset, Math.min(STAGE_BYTES, bytes - offset));
      }
    }
  }
}
