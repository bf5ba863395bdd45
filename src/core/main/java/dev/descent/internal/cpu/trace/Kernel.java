package dev.descent.internal.cpu.trace;

/** A compiled loop. */
public interface Kernel {
  /**
   * Runs over {@code count} elements, a multiple of the loop's stride.
   *
   * @param start the first element of every operand but the gradient
   * @param gradientStart the first element of the gradient
   * @param scratch the address of the calling thread's {@link Scratch}
   * @return the lanes that {@link Trace#addToResult} counted, or the elements that {@link
   *     Trace#stopUnlessFinite} left
   */
  int run(Operands operands, long start, long gradientStart, int count, long scratch);
}
