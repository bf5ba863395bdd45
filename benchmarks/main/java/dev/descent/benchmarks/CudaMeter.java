package dev.descent.benchmarks;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.internal.Internals;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.CudaEvent;
import dev.descent.internal.memory.Span;
import java.util.ArrayList;
import java.util.List;

/** A GPU's bandwidth is that of a copy from one half of the working set to the other. */
final class CudaMeter implements Meter {
  private static final int COPIES = 8;

  private final CudaBackend backend;
  private final Span memory;

  CudaMeter(Device device) {
    backend = (CudaBackend) Internals.backend(device);
    memory = Internals.span(device.allocate(DType.U8, LARGEST_WORKING_SET));
  }

  @Override
  public Timing time(Work work, int burst, double seconds) {
    try (CudaEvent first = backend.newEvent();
        CudaEvent last = backend.newEvent()) {
      Bursts bursts = new Bursts(work, burst, first, last);
      double millis = WorkBenchmark.millis(bursts, seconds) / burst;
      Timing inner = Timing.median(bursts.timings);
      return new Timing(millis, inner.eventMillis(), inner.hostMillis());
    }
  }

  @Override
  public double bandwidth(long workingSet, double seconds) {
    long half = Math.min(workingSet, LARGEST_WORKING_SET) / 2 & -256;
    Span source = memory.slice(0, half);
    Span target = memory.slice(half, half);
    Timing copy = time(() -> backend.copy(source, target, 0), COPIES, seconds);
    return 2e3 * half / copy.eventMillis();
  }

  /** Queues calls back to back between two events, and waits for the last. */
  private static final class Bursts implements Work {
    private final Work work;
    private final int calls;
    private final CudaEvent first;
    private final CudaEvent last;
    private final List<Timing> timings = new ArrayList<>();

    Bursts(Work work, int calls, CudaEvent first, CudaEvent last) {
      this.work = work;
      this.calls = calls;
      this.first = first;
      this.last = last;
    }

    @Override
    public void prepare() {
      work.prepare();
    }

    @Override
    public void run() {
      first.mark(0);
      long began = System.nanoTime();
      for (int call = 0; call < calls; call++) {
        work.run();
      }
      double hostMillis = (System.nanoTime() - began) / 1e6;
      last.mark(0);
      timings.add(new Timing(0, (double) last.millisSince(first) / calls, hostMillis / calls));
    }
  }
}
