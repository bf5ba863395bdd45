package dev.descent.internal.cuda;

import static jcuda.driver.CUmemorytype.CU_MEMORYTYPE_DEVICE;
import static jcuda.driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
import static jcuda.driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
import static jcuda.driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_RANGE_SIZE;
import static jcuda.driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR;
import static jcuda.driver.CUresult.CUDA_ERROR_INVALID_VALUE;
import static jcuda.driver.CUresult.CUDA_SUCCESS;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.JCudaDriver;

/** Asks the driver whether the caller's memory is on this device, and large enough. */
record ForeignMemory(Context context, int ordinal) {
  /** All zeros for an address that the driver does not know. */
  private record Attributes(long memoryType, long device, long rangeStart, long rangeBytes) {}

  MemorySegment adopt(MemorySegment memory, long bytes) {
    if (!memory.isNative()) {
      throw new IllegalArgumentException(
          "cuda:%d cannot use memory on the Java heap; allocate a tensor and copy to it"
              .formatted(ordinal));
    }
    // A segment of no length is a bare address.
    if (memory.byteSize() != 0 && memory.byteSize() < bytes) {
      throw new IllegalArgumentException(
          "The shape needs %d bytes, but the segment has %d".formatted(bytes, memory.byteSize()));
    }
    if (bytes != 0) {
      check(memory.address(), bytes);
    }
    return memory.reinterpret(bytes);
  }

  private void check(long address, long bytes) {
    Attributes attributes = attributesOf(address);
    if (attributes.memoryType() != CU_MEMORYTYPE_DEVICE) {
      throw new IllegalArgumentException(
          "The address 0x%x is not device memory: it is the host's, or has been freed"
              .formatted(address));
    }
    long owner = attributes.device();
    if (owner != ordinal) {
      throw new IllegalArgumentException(
          "The address 0x%x is on cuda:%d, not cuda:%d".formatted(address, owner, ordinal));
    }
    long mapped = mappedBytes(address, bytes, attributes.rangeStart() + attributes.rangeBytes());
    if (mapped < bytes) {
      throw new IllegalArgumentException(
          "The shape needs %d bytes, but the allocation ends %d bytes after 0x%x"
              .formatted(bytes, mapped, address));
    }
  }

  /**
   * Counts the usable bytes from an address on, until there are enough. An expandable segment or a
   * pool is one reserved range with many mappings, and a tensor may span several of those.
   */
  private long mappedBytes(long address, long wanted, long reservedEnd) {
    CUdeviceptr start = new CUdeviceptr();
    long[] size = {0};
    long end = address;
    do {
      CUdeviceptr next = Handles.pointer(end);
      if (context.result(() -> JCudaDriver.cuMemGetAddressRange(start, size, next))
          != CUDA_SUCCESS) {
        break;
      }
      end = Handles.get(start) + size[0];
    } while (end - address < wanted && end < reservedEnd);
    return end - address;
  }

  /** One query gets all four, since a framework whose gradients move wraps them in every step. */
  private Attributes attributesOf(long address) {
    int[] wanted = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
      CU_POINTER_ATTRIBUTE_RANGE_SIZE
    };
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment values = arena.allocate(ValueLayout.JAVA_LONG, wanted.length);
      MemorySegment targets = arena.allocate(ValueLayout.ADDRESS, wanted.length);
      for (int i = 0; i < wanted.length; i++) {
        targets.setAtIndex(ValueLayout.ADDRESS, i, values.asSlice((long) i * Long.BYTES));
      }
      int result =
          context.result(
              () ->
                  JCudaDriver.cuPointerGetAttributes(
                      wanted.length,
                      wanted,
                      Handles.pointer(targets.address()),
                      Handles.pointer(address)));
      if (result != CUDA_ERROR_INVALID_VALUE) {
        Driver.check("Looking up an address", result);
      }
      long[] found = values.toArray(ValueLayout.JAVA_LONG);
      return new Attributes(found[0], found[1], found[2], found[3]);
    }
  }
}
