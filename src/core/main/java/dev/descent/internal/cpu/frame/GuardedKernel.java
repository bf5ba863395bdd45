package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Kernel;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.cpu.trace.Scratch;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * An update as two loops. The quick one stops before the first vector that has an unusable element.
 * The careful one does the rest, leaves such elements as they were, and counts them.
 */
final class GuardedKernel implements Kernel {
  private final Kernel quick;
  private final Supplier<Kernel> traceCareful;
  private @Nullable Kernel careful;

  GuardedKernel(Kernel quick, Supplier<Kernel> traceCareful) {
    this.quick = quick;
    this.traceCareful = traceCareful;
  }

  @Override
  public int run(Operands operands, long start, long gradientStart, int count, long scratch) {
    int left = quick.run(operands, start, gradientStart, count, scratch);
    if (left == 0) {
      return 0;
    }
    int done = count - left;
    // Staged compact state lies in the scratch at the loop's own index, so that moves on as well.
    return careful()
        .run(
            operands,
            start + done,
            gradientStart + done,
            left,
            Scratch.at(scratch, done % Workspace.STAGE));
  }

  private synchronized Kernel careful() {
    if (careful == null) {
      careful = traceCareful.get();
    }
    return careful;
  }
}
