package dev.descent.benchmarks.step;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.benchmarks.harness.Timing;
import dev.descent.benchmarks.harness.Work;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.CudaEvent;
import dev.descent.internal.cuda.CudaStream;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import java.lang.foreign.Arena;

/** A GPU's bandwidth is that of a copy from one half of the working set to the other. */
final class CudaMeter implements Meter {
  private static final int COPIES = 8;
  private static final long LARGEST_LINK_COPY = 256 << 20;

  private final CudaBackend backend;
  private final Span memory;

  CudaMeter(Device device) {
    backend = (CudaBackend) BackendDevice.backendOf(device);
    memory = DeviceTensor.spanOf(device.allocate(DType.U8, LARGEST_WORKING_SET));
  }

  @Override
  public Timer timer(Work work, int burst) {
    return seconds -> {
      try (CudaEvent first = backend.newEvent();
          CudaEvent last = backend.newEvent()) {
        return Timer.ofSamples(() -> sample(work, burst, first, last)).time(seconds);
      }
    };
  }

  @Override
  public double bandwidth(long workingSet, double seconds) {
    long half = Math.min(workingSet, LARGEST_WORKING_SET) / 2 & -256;
    Span source = memory.slice(0, half);
    Span target = memory.slice(half, half);
    Timing copy = timer(() -> backend.copy(source, target, 0), COPIES).time(seconds);
    return 2e3 * half / copy.eventMillis();
  }

  /** Returns the bytes a second between the GPU and pinned host memory, both ways at once. */
  double linkBandwidth(long workingSet, double seconds) {
    long half = Math.min(workingSet, LARGEST_LINK_COPY) / 2 & -256;
    try (Arena arena = Arena.ofConfined();
        CudaStream up = backend.newStream();
        CudaStream down = backend.newStream()) {
      Span host = new Span(backend.allocateOnHost(2 * half, arena), DType.U8);
      Work bothWays =
          () -> {
            backend.copy(host.slice(0, half), memory.slice(0, half), up.handle());
            backend.copy(memory.slice(half, half), host.slice(half, half), down.handle());
            backend.synchronize();
          };
      return 2e3 * half / timer(bothWays, 1).time(seconds).millis();
    }
  }

  /** Queues calls back to back between two events, and waits for the last. */
  private static Timing sample(Work work, int calls, CudaEvent first, CudaEvent last) {
    work.prepare();
    long began = System.nanoTime();
    first.mark(0);
    long firstCall = System.nanoTime();
    for (int call = 0; call < calls; call++) {
      work.run();
    }
    double hostMillis = (System.nanoTime() - firstCall) / 1e6;
    last.mark(0);
    double eventMillis = last.millisSince(first);
    double millis = (System.nanoTime() - began) / 1e6;
    return new Timing(millis / calls, eventMillis / calls, hostMillis / calls);
  }
}
