package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Ints;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.cpu.trace.Trace;
import org.jspecify.annotations.Nullable;

/**
 * The random bits of stochastic rounding: a hash of the seed, the parameter's name, its step count
 * and the element's index, and of nothing else. Mirrors noise.cuh.
 */
public final class Noise {
  /** The weight's draw. State i uses draw 1 + i. */
  static final int WEIGHT = 0;

  private static final int[] DRAWS = {0x846ca68b, 0xc2b2ae35, 0x85ebca6b, 0x27d4eb2f};

  private final Trace trace;
  private @Nullable Ints hash;

  Noise(Trace trace) {
    this.trace = trace;
  }

  /** Returns the counter of a tensor's first element, through SplitMix64's finalizer. */
  public static int counter(long seed, long stream, long step, long firstElement) {
    long key = scramble(scramble(seed) + stream + step * 0x9e3779b97f4a7c15L);
    return (int) (key + firstElement * Operands.NOISE_STRIDE);
  }

  /** Returns {@code bits} random bits for each element. */
  Ints draw(int which, int bits) {
    return word(which).shiftRight(Integer.SIZE - bits);
  }

  /** Returns a number from −½ to ½ for each element, which all its compact states share. */
  Floats dither() {
    return word(1).toFloats().mul(trace.constant(0x1p-32f));
  }

  private Ints word(int which) {
    if (hash == null) {
      Ints counters = trace.noiseCounters();
      Ints mixed = counters.xor(counters.shiftRight(16)).mul(0x7feb352d);
      hash = mixed.xor(mixed.shiftRight(15));
    }
    return hash.mul(DRAWS[which]);
  }

  private static long scramble(long x) {
    x = (x ^ (x >>> 30)) * 0xbf58476d1ce4e5b9L;
    x = (x ^ (x >>> 27)) * 0x94d049bb133111ebL;
    return x ^ (x >>> 31);
  }
}
