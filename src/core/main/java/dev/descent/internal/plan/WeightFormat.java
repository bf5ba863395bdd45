package dev.descent.internal.plan;

import dev.descent.DType;
import dev.descent.Storage;
import org.jspecify.annotations.Nullable;

/**
 * How the fp32 value that a rule updates is stored: in the caller's weight, and often one extra
 * buffer.
 */
public enum WeightFormat {
  F32(null, null),
  /** The weight holds the value rounded half away from zero; the residual holds the low 16 bits. */
  BF16_RESIDUAL("residual", DType.I16),
  /** As {@link #BF16_RESIDUAL}, with the lowest 8 bits rounded away stochastically. */
  BF16_CORRECTION("correction", DType.I8),
  /** The weight alone, rounded stochastically. */
  BF16_STOCHASTIC(null, null),
  /**
   * An fp32 master copy. If the caller overwrites the weight, the master restarts from that value.
   */
  F16_MASTER("master", DType.F32);

  private final @Nullable String extraName;
  private final @Nullable DType extraType;

  WeightFormat(@Nullable String extraName, @Nullable DType extraType) {
    this.extraName = extraName;
    this.extraType = extraType;
  }

  public static WeightFormat of(DType weight, Storage storage) {
    return switch (weight) {
      case F32 -> F32;
      case F16 -> F16_MASTER;
      case BF16 ->
          switch (storage) {
            case FULL -> BF16_RESIDUAL;
            case BF16 -> BF16_STOCHASTIC;
            case COMPACT -> BF16_CORRECTION;
          };
      default -> throw new IllegalArgumentException("An optimizer cannot train " + weight);
    };
  }

  /** Returns the buffer that completes a weight of {@code size} elements, if there is one. */
  public @Nullable BufferSpec extra(long size) {
    return extraName == null || extraType == null
        ? null
        : new BufferSpec(extraName, extraType, size);
  }
}
