package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Kernel;
import dev.descent.internal.cpu.trace.Operands;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Gets the JIT to compile a loop early. Interpreted, a loop is a hundred times slower, and each
 * iteration queues more of the Vector API's fallback code for compilation ahead of it. The JIT
 * counts calls, so a new loop starts with short calls, each preceded by many empty ones.
 */
final class WarmUp {
  private static final int SHORT_CALLS = 5_000;

  /** With more, the JIT would treat the loop body as cold, and not inline its calls. */
  private static final int EMPTY_CALLS = 100;

  /** Optimizers share their loops, and a program may have one optimizer for each tensor. */
  private static final Map<Kernel, WarmUp> BY_LOOP = new ConcurrentHashMap<>();

  /** Threads may lose each other's counts, which changes no result. */
  private int shortCalls;

  private WarmUp() {}

  static WarmUp of(Kernel loop) {
    return BY_LOOP.computeIfAbsent(loop, _ -> new WarmUp());
  }

  boolean isDue() {
    return shortCalls < SHORT_CALLS;
  }

  /** Makes the empty calls that precede a short one. */
  void prime(Kernel kernel, Operands operands) {
    shortCalls++;
    for (int i = 0; i < EMPTY_CALLS; i++) {
      kernel.run(operands, 0, 0, 0, 0);
    }
  }
}
