package dev.descent.internal.device;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * Tells a host without a GPU from one whose GPU cannot be used, even without {@code descent-cuda}.
 */
public final class NvidiaGpus {
  private static final int CUDA_ERROR_STUB_LIBRARY = 34;
  private static final int CUDA_ERROR_NO_DEVICE = 100;

  private NvidiaGpus() {}

  /** A GPU that {@code CUDA_VISIBLE_DEVICES} hides does not count. */
  public static boolean anyPresent() {
    try {
      MemorySegment cuInit =
          SymbolLookup.libraryLookup("libcuda.so.1", Arena.global()).findOrThrow("cuInit");
      int result =
          (int)
              Linker.nativeLinker()
                  .downcallHandle(cuInit, FunctionDescriptor.of(JAVA_INT, JAVA_INT))
                  .invokeExact(0);
      return result != CUDA_ERROR_NO_DEVICE && result != CUDA_ERROR_STUB_LIBRARY;
    } catch (Throwable noDriverLibrary) {
      return Files.exists(Path.of("/dev/nvidiactl"));
    }
  }
}
