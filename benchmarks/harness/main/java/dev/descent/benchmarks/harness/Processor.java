package dev.descent.benchmarks.harness;

import dev.descent.Device;
import java.util.Locale;

/** Where a benchmark's tensors are. */
public enum Processor {
  CPU,
  CUDA;

  /** Opens the first GPU, or the CPU with so many threads. */
  public Device open(int threads) {
    return this == CUDA ? Device.cuda(0) : Device.cpu(threads);
  }

  /** Returns PyTorch's name for it. */
  public String label() {
    return name().toLowerCase(Locale.ROOT);
  }
}
