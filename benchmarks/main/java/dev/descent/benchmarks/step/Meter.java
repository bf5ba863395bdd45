package dev.descent.benchmarks.step;

import dev.descent.Device;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.benchmarks.harness.Work;

/** Times work on a device, and measures the bandwidth that the work is held against. */
interface Meter {
  /** A working set beyond this is as far from every cache as a larger one. */
  long LARGEST_WORKING_SET = 1_000_000_000;

  static Meter of(Device device, int threads) {
    return device.isCuda() ? new CudaMeter(device) : new CpuMeter(device, threads);
  }

  /** Returns a timer for one call. A GPU gets {@code burst} calls between two waits. */
  Timer timer(Work work, int burst);

  /** Returns the bytes read and written in a second, over a working set of this size. */
  double bandwidth(long workingSet, double seconds);
}
