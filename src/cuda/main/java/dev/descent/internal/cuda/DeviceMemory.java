package dev.descent.internal.cuda;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static jcuda.driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY;
import static jcuda.driver.JCudaDriver.CU_MEMHOSTALLOC_DEVICEMAP;

import dev.descent.DeviceException;
import dev.descent.OutOfDeviceMemoryException;
import dev.descent.internal.memory.FreeMemory;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.function.IntSupplier;
import jcuda.Pointer;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUstream;
import jcuda.driver.JCudaDriver;

/** Allocates device memory and pinned host memory, which an arena frees. */
final class DeviceMemory {
  private final Context context;
  private final int ordinal;

  /** Memory that is due to be freed. It stays here only while the device cannot be waited for. */
  private final Queue<IntSupplier> unfreed = new ArrayDeque<>();

  DeviceMemory(Context context, int ordinal) {
    this.context = context;
    this.ordinal = ordinal;
  }

  int ordinal() {
    return ordinal;
  }

  MemorySegment allocate(long bytes, Arena arena) {
    if (bytes == 0) {
      return MemorySegment.NULL.reinterpret(0, arena, null);
    }
    CUdeviceptr pointer = new CUdeviceptr();
    int result = context.result(() -> JCudaDriver.cuMemAlloc(pointer, bytes));
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      MemoryInfo info = info();
      throw new OutOfDeviceMemoryException(
          "Out of memory: cuda:%d cannot allocate %,d bytes; %,d of %,d are free"
              .formatted(ordinal, bytes, info.free(), info.total()));
    }
    Driver.check("Allocating device memory", result);
    MemorySegment memory = own(pointer, bytes, arena, () -> JCudaDriver.cuMemFree(pointer));
    fill(memory.address(), (byte) 0, bytes, 0);
    // A non-blocking stream would not wait for the zeros by itself.
    context.call("Zeroing memory", () -> JCudaDriver.cuStreamSynchronize(new CUstream()));
    return memory;
  }

  PinnedBuffer allocatePinned(long bytes, Arena arena) {
    Pointer pointer = new Pointer();
    int result =
        FreeMemory.isShortOf(bytes) ? CUDA_ERROR_OUT_OF_MEMORY : allocatePinned(pointer, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      throw new OutOfDeviceMemoryException(
          "Out of pinned host memory: the host cannot lock %,d more bytes of RAM for cuda:%d"
              .formatted(bytes, ordinal));
    }
    Driver.check("Allocating pinned host memory", result);
    MemorySegment host = own(pointer, bytes, arena, () -> JCudaDriver.cuMemFreeHost(pointer));
    CUdeviceptr device = new CUdeviceptr();
    context.call(
        "Mapping host memory", () -> JCudaDriver.cuMemHostGetDevicePointer(device, pointer, 0));
    return new PinnedBuffer(host.fill((byte) 0), Handles.get(device));
  }

  void fill(long address, byte value, long bytes, long stream) {
    if (bytes != 0) {
      context.call(
          "Filling device memory",
          () ->
              JCudaDriver.cuMemsetD8Async(
                  Handles.pointer(address), value, bytes, Handles.stream(stream)));
    }
  }

  MemoryInfo info() {
    long[] free = {0};
    long[] total = {0};
    context.call("cuMemGetInfo", () -> JCudaDriver.cuMemGetInfo(free, total));
    return new MemoryInfo(free[0], total[0]);
  }

  /** Frees what an earlier call could not, as happens when an arena closes during a capture. */
  synchronized void freeDue() {
    if (!unfreed.isEmpty()) {
      context.synchronize(); // Work on any stream may still be using the memory.
    }
    while (!unfreed.isEmpty()) {
      context.call("Freeing memory", unfreed.remove());
    }
  }

  /** JCuda's cuMemHostAlloc wraps the memory in a ByteBuffer, and so throws from 2 GiB on. */
  private int allocatePinned(Pointer pointer, long bytes) {
    MethodHandle cuMemHostAlloc =
        Linker.nativeLinker()
            .downcallHandle(
                Natives.library(Driver.LIBRARY).orElseThrow().findOrThrow("cuMemHostAlloc"),
                FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_LONG, JAVA_INT));
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment address = arena.allocate(JAVA_LONG);
      int result =
          context.result(
              () -> {
                try {
                  return (int)
                      cuMemHostAlloc.invokeExact(address, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
                } catch (Throwable e) {
                  throw new DeviceException("Cannot call cuMemHostAlloc", e);
                }
              });
      Handles.set(pointer, address.get(JAVA_LONG, 0));
      return result;
    }
  }

  private MemorySegment own(Pointer pointer, long bytes, Arena arena, IntSupplier release) {
    try {
      return MemorySegment.ofAddress(Handles.get(pointer))
          .reinterpret(bytes, arena, _ -> free(release));
    } catch (RuntimeException unusableArena) {
      free(release);
      throw unusableArena;
    }
  }

  private synchronized void free(IntSupplier release) {
    unfreed.add(release);
    freeDue();
  }
}
