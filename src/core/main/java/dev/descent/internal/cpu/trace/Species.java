package dev.descent.internal.cpu.trace;

import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.VectorShape;
import jdk.incubator.vector.VectorSpecies;

/** The vector types of this machine, all with the same number of lanes, or of pairs of lanes. */
public final class Species {
  private static final int BITS =
      Math.clamp(VectorShape.preferredShape().vectorBitSize(), 128, 512);

  public static final int LANES = BITS / Float.SIZE;
  public static final VectorSpecies<Float> FLOATS = of(float.class, BITS);
  public static final VectorSpecies<Integer> INTS = of(int.class, BITS);
  static final VectorSpecies<Short> SHORTS = of(short.class, BITS / 2);
  static final VectorSpecies<Short> SHORT_PAIRS = of(short.class, BITS);

  /** There is no vector of four bytes, so with four lanes bytes are loaded as one int. */
  static final boolean BYTES_FIT = LANES >= 8;

  static final VectorSpecies<Byte> BYTES = of(byte.class, BYTES_FIT ? BITS / 4 : BITS);

  /** What each element of an iteration adds to the noise of the first. */
  static final int[] LANE_NOISE = noiseOffsets(1);

  /** The same for the even elements of a paired iteration. */
  static final int[] PAIR_NOISE = noiseOffsets(2);

  private Species() {}

  private static int[] noiseOffsets(int spacing) {
    return IntVector.zero(INTS).addIndex(spacing).mul(Operands.NOISE_STRIDE).toArray();
  }

  private static <E> VectorSpecies<E> of(Class<E> type, int bits) {
    return VectorSpecies.of(type, VectorShape.forBitSize(bits));
  }
}
