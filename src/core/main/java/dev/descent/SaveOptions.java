package dev.descent;

import static java.util.Objects.requireNonNull;

import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * What {@link Optimizer#saveWeights} writes. Start from {@link #DEFAULT}; each {@code with} method
 * returns a changed copy.
 */
public final class SaveOptions {
  /** Writes each tensor under its own name and in its own type, in shards of at most 5 GB. */
  public static final SaveOptions DEFAULT =
      new SaveOptions(null, false, 5_000_000_000L, name -> name);

  private final @Nullable DType type;
  private final boolean average;
  private final long maxShardBytes;
  private final Function<String, @Nullable String> rename;

  private SaveOptions(
      @Nullable DType type,
      boolean average,
      long maxShardBytes,
      Function<String, @Nullable String> rename) {
    this.type = type;
    this.average = average;
    this.maxShardBytes = maxShardBytes;
    this.rename = requireNonNull(rename, "rename");
  }

  /**
   * Converts every floating-point parameter, rounding to nearest even. A 16-bit weight is converted
   * from its fp32 master, if it has one. Buffers keep their types.
   *
   * @param type F32, BF16 or F16
   */
  public SaveOptions withType(DType type) {
    if (!type.isFloating() || type == DType.F64) {
      throw new IllegalArgumentException("type is " + type + "; it must be F32, BF16 or F16");
    }
    return new SaveOptions(type, average, maxShardBytes, rename);
  }

  /** Writes the averaged weights, as {@link Optimizer#swapInAverage} would show them. */
  public SaveOptions withAverage() {
    return new SaveOptions(type, true, maxShardBytes, rename);
  }

  /** Sets the most bytes of tensors in one file. A larger tensor gets a file of its own. */
  public SaveOptions withMaxShardBytes(long bytes) {
    if (bytes < 1) {
      throw new IllegalArgumentException("maxShardBytes is " + bytes + "; it must be at least 1");
    }
    return new SaveOptions(type, average, bytes, rename);
  }

  /** Maps each name in the model to its name in the file, or to null to leave the tensor out. */
  public SaveOptions withRename(Function<String, @Nullable String> rename) {
    return new SaveOptions(type, average, maxShardBytes, rename);
  }

  /** Returns the type in which a parameter of the type {@code own} is written. */
  public DType typeFor(DType own) {
    return type != null && own.isFloating() ? type : own;
  }

  /** Returns whether the averaged weights are written. */
  public boolean takesAverage() {
    return average;
  }

  /** Returns the most bytes of tensors in one file. */
  public long maxShardBytes() {
    return maxShardBytes;
  }

  /** Returns the file's name for a name in the model, or null if that name is left out. */
  public @Nullable String nameInFile(String modelName) {
    return rename.apply(modelName);
  }
}
