package dev.descent.internal.cpu;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.descent.OutOfDeviceMemoryException;
import dev.descent.internal.memory.FreeMemory;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicInteger;

/** Allocates zero-filled native memory, on Linux in huge pages where the block is large. */
final class HostMemory {
  private static final long CACHE_LINE = 64;
  private static final long HUGE_PAGE = 2 << 20;

  private static final boolean LINUX = Files.isReadable(Path.of("/proc/meminfo"));

  private HostMemory() {}

  static MemorySegment allocate(long bytes, Arena arena) {
    if (FreeMemory.isShortOf(bytes)) {
      throw outOfMemory(bytes);
    }
    try {
      return LINUX && bytes >= HUGE_PAGE
          ? HugePages.allocate(bytes, arena)
          : arena.allocate(bytes, CACHE_LINE);
    } catch (OutOfMemoryError e) {
      throw outOfMemory(bytes);
    }
  }

  private static OutOfDeviceMemoryException outOfMemory(long bytes) {
    return new OutOfDeviceMemoryException(
        "Out of memory: the host, or the container that Java runs in, cannot allocate %,d bytes"
            .formatted(bytes));
  }

  /**
   * Uses the C library, since an arena would zero the memory before {@code madvise} could be
   * called.
   */
  private static final class HugePages {
    private static final int MADV_HUGEPAGE = 14;

    /** Blocks start at different offsets, so that a step's streams fall in different cache sets. */
    private static final long STAGGER = 67 * CACHE_LINE;

    private static final AtomicInteger BLOCKS = new AtomicInteger();
    private static final MethodHandle ALLOCATE =
        link("aligned_alloc", FunctionDescriptor.of(ADDRESS, JAVA_LONG, JAVA_LONG));
    private static final MethodHandle ADVISE =
        link("madvise", FunctionDescriptor.ofVoid(ADDRESS, JAVA_LONG, JAVA_INT));
    private static final MethodHandle FREE = link("free", FunctionDescriptor.ofVoid(ADDRESS));

    static MemorySegment allocate(long bytes, Arena arena) {
      long offset = (BLOCKS.getAndIncrement() & 7) * STAGGER;
      long total = offset + bytes;
      MemorySegment block =
          (MemorySegment) call(ALLOCATE, HUGE_PAGE, Math.ceilDiv(total, HUGE_PAGE) * HUGE_PAGE);
      if (block.address() == 0) {
        throw outOfMemory(bytes);
      }
      call(ADVISE, block, total / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE); // The OS may ignore this.
      return block
          .reinterpret(total, arena, freed -> call(FREE, freed))
          .asSlice(offset)
          .fill((byte) 0);
    }

    private static MethodHandle link(String name, FunctionDescriptor signature) {
      Linker linker = Linker.nativeLinker();
      return linker.downcallHandle(linker.defaultLookup().findOrThrow(name), signature);
    }

    private static Object call(MethodHandle function, Object... arguments) {
      try {
        return function.invokeWithArguments(arguments);
      } catch (Throwable e) {
        throw new LinkageError("A call to the C library failed", e);
      }
    }
  }
}
