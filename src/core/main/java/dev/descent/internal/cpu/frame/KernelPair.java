package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Kernel;
import dev.descent.internal.cpu.trace.Operands;

/** Two loops that may stop early. The second goes no further than the first got. */
record KernelPair(Kernel first, Kernel second) implements Kernel {
  @Override
  public int run(Operands operands, long start, long gradientStart, int count, long scratch) {
    int left = first.run(operands, start, gradientStart, count, scratch);
    return left + second.run(operands, start, gradientStart, count - left, scratch);
  }
}
