package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Kernel;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.cpu.trace.Scratch;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * An update as two loops. The fast path stops before the first vector with a non-finite element.
 * The slow path does the rest, leaves such elements unchanged, and counts them.
 */
final class GuardedKernel implements Kernel {
  private final Kernel fastPath;
  private final Supplier<Kernel> traceSlowPath;
  private @Nullable Kernel slowPath;

  GuardedKernel(Kernel fastPath, Supplier<Kernel> traceSlowPath) {
    this.fastPath = fastPath;
    this.traceSlowPath = traceSlowPath;
  }

  @Override
  public int run(Operands operands, long start, long gradientStart, int count, long scratch) {
    int left = fastPath.run(operands, start, gradientStart, count, scratch);
    if (left == 0) {
      return 0;
    }
    int done = count - left;
    // Staged compact state is indexed by the loop's own counter, so the scratch address advances
    // too.
    return slowPath()
        .run(
            operands,
            start + done,
            gradientStart + done,
            left,
            Scratch.at(scratch, done % Workspace.STAGE));
  }

  private synchronized Kernel slowPath() {
    if (slowPath == null) {
      slowPath = traceSlowPath.get();
    }
    return slowPath;
  }
}
