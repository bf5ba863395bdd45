package dev.descent.internal.device;

import dev.descent.Device;
import dev.descent.DeviceException;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.backend.CudaProvider;
import dev.descent.internal.cpu.CpuBackend;
import dev.descent.internal.cpu.solve.CpuSpace;
import dev.descent.internal.solve.Space;
import java.lang.foreign.MemorySegment;
import java.lang.management.ManagementFactory;
import java.util.ServiceLoader;

/** Opens back ends, and says what is missing when it cannot. */
public final class Backends {
  private Backends() {}

  public static Backend cpu(int threads) {
    if (ModuleLayer.boot().findModule("jdk.incubator.vector").isEmpty()) {
      throw new DeviceException(
          "The CPU device needs the Vector API: start Java with"
              + " --add-modules jdk.incubator.vector");
    }
    try {
      MemorySegment _ = MemorySegment.NULL.reinterpret(1);
    } catch (IllegalCallerException e) {
      throw new DeviceException(
          "The CPU device needs native memory: start Java with --enable-native-access=ALL-UNNAMED",
          e);
    }
    warnWithoutOptimizingCompiler();
    return new CpuBackend(threads);
  }

  /** Returns the solvers' operations on Java arrays, which need no device and no JVM flag. */
  public static Space<double[]> arraySpace(int size) {
    return CpuSpace.ofArrays(size);
  }

  public static CudaProvider cuda() {
    return ServiceLoader.load(CudaProvider.class, CudaProvider.class.getClassLoader())
        .findFirst()
        .orElseThrow(
            () ->
                new DeviceException(
                    "CUDA is not available: dev.descent:descent-cuda is not on the class path"));
  }

  /** Only the optimizing compiler, C2, turns the Vector API into vector instructions. */
  private static void warnWithoutOptimizingCompiler() {
    if (ModuleLayer.boot().findModule("java.management").isEmpty()) {
      return;
    }
    for (String flag : ManagementFactory.getRuntimeMXBean().getInputArguments()) {
      if (flag.matches("-XX:TieredStopAtLevel=[0-3]|-XX:CompilationMode=quick-only|-Xint")) {
        System.getLogger(Device.class.getName())
            .log(
                System.Logger.Level.WARNING,
                "Java was started with {0}, which turns its optimizing compiler off, so steps on the CPU will be"
                    + " about 1,000 times slower. Remove the flag; IDEs often add it",
                flag);
      }
    }
  }
}
