package dev.descent.benchmarks.step;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Storage;
import dev.descent.benchmarks.harness.Deadline;
import dev.descent.benchmarks.harness.Workload;
import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;

/** Makes every rule hot on every type, storage and kind of memory, as a long-lived JVM might. */
final class FullWarmUp {
  private static final double LONGEST_SECONDS = 60;

  /** Longer than the JIT takes over one loop, so that an idle window means an empty queue. */
  private static final double WINDOW_SECONDS = 1.5;

  private static final long IDLE_COMPILER_MILLIS = 100;

  private static final Workload SMALL = new Workload("small", List.of(List.of(8L, 1024L)), 0);

  private record Kind(DType type, boolean arrays, Storage storage) {}

  private static final List<Kind> KINDS =
      List.of(
          new Kind(DType.F32, false, Storage.FULL),
          new Kind(DType.F32, true, Storage.FULL),
          new Kind(DType.F16, false, Storage.FULL),
          new Kind(DType.BF16, false, Storage.FULL),
          new Kind(DType.BF16, false, Storage.BF16),
          new Kind(DType.BF16, false, Storage.COMPACT));

  private final Device device;
  private final List<Optimizer> optimizers = new ArrayList<>();
  private final List<Runnable> weightResets = new ArrayList<>();

  FullWarmUp(Device device, List<Method> methods) {
    this.device = device;
    for (Kind kind : KINDS) {
      if (kind.arrays() && device.isCuda()) {
        continue;
      }
      Inputs inputs =
          new Inputs(device, new Inputs.Layout(SMALL, kind.type(), kind.arrays(), false));
      for (Parameter parameter : inputs.parameters()) {
        float[] start = parameter.weight().toFloatArray();
        weightResets.add(() -> parameter.weight().copyFrom(start));
      }
      for (Method method : methods) {
        optimizers.add(
            Optimizer.builder(device)
                .add(method.rule(), inputs.parameters(), kind.storage())
                .build());
      }
    }
  }

  /**
   * Takes one step with each optimizer, from the first weights. Along one gradient Rprop's step
   * grows to 50, so fp16 weights would otherwise overflow.
   */
  void stepAll() {
    weightResets.forEach(Runnable::run);
    optimizers.forEach(Optimizer::step);
    device.synchronize();
  }

  /** Steps them all until the JIT is idle. They stay open, so their code stays loaded. */
  static void warm(Device device) {
    FullWarmUp all = new FullWarmUp(device, Method.ALL);
    CompilationMXBean compiler = ManagementFactory.getCompilationMXBean();
    Deadline deadline = Deadline.in(LONGEST_SECONDS);
    long before;
    do {
      before = compiler.getTotalCompilationTime();
      Deadline window = Deadline.in(WINDOW_SECONDS);
      while (!window.passed()) {
        all.stepAll();
      }
    } while (compiler.getTotalCompilationTime() - before > IDLE_COMPILER_MILLIS
        && !deadline.passed());
  }
}
