package dev.descent;

/**
 * How much memory the optimizer's state takes. Arithmetic is fp32 in each case.
 *
 * <p>Tensors of fewer than {@value #SMALLEST_REDUCED} elements always use {@link #FULL}. An fp16
 * weight always has an fp32 master. The few states that a reduced storage cannot hold safely are
 * kept in a wider one.
 */
public enum Storage {
  /** fp32 state, and an exact fp32 master for 16-bit weights. The default. */
  FULL,
  /** bf16 state, and bf16 weights with no master, both rounded stochastically. */
  BF16,
  /**
   * 8-bit state with a scale for each block of 32, and an 8-bit correction for bf16 weights, both
   * rounded stochastically.
   */
  COMPACT;

  /** The size from which a tensor's state is reduced. Below it there is little to save. */
  public static final int SMALLEST_REDUCED = 4096;

  /** Returns the storage that a tensor of {@code size} elements gets when this one is asked for. */
  public Storage forSize(long size) {
    return size < SMALLEST_REDUCED ? FULL : this;
  }
}
