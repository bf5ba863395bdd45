package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Ints;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.plan.Layout;

/**
 * The random bits of stochastic rounding: a hash of the seed, the parameter's name and its step
 * count, plus the element's index times 2³² over the golden ratio. So an element's bits are uniform
 * and new in each step, which is all that unbiased rounding needs, at one addition for each
 * element. All of an element's values share them, and in compact storage a block's elements do too.
 * Mirrors noise.cuh.
 */
public final class Noise {
  private final Trace trace;

  Noise(Trace trace) {
    this.trace = trace;
  }

  /** Returns the noise of a tensor's first element, through SplitMix64's finalizer. */
  public static int counter(long seed, long stream, long step, long firstElement) {
    long key = scramble(scramble(seed) + stream + step * 0x9e3779b97f4a7c15L);
    return (int) (key + firstElement * Operands.NOISE_STRIDE);
  }

  /** Returns {@code bits} random bits for each element. */
  Ints draw(int bits) {
    return trace.noise().shiftRight(Integer.SIZE - bits);
  }

  /** Returns {@code bits} random bits that a compact block's elements share. */
  Ints drawForBlock(int bits) {
    return trace.blockNoise(Layout.BLOCK, bits);
  }

  private static long scramble(long x) {
    x = (x ^ (x >>> 30)) * 0xbf58476d1ce4e5b9L;
    x = (x ^ (x >>> 27)) * 0x94d049bb133111ebL;
    return x ^ (x >>> 31);
  }
}
