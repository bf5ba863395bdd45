package dev.descent.internal.checkpoint;

import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * The equally long arrays from which a weight's fp32 value, or that of its average, is computed.
 *
 * @param <T> a range of a file, or of a device's memory
 * @param master the extra buffer of a 16-bit value's {@link dev.descent.internal.plan.WeightFormat}
 * @param offset an fp32 array that is multiplied by {@code factor} and added, which gives the
 *     average of a schedule-free rule
 */
record StoredWeight<T>(T value, @Nullable T master, @Nullable T offset, float factor) {
  StoredWeight(T value, @Nullable T master) {
    this(value, master, null, 0);
  }

  StoredWeight<T> map(UnaryOperator<T> change) {
    return new StoredWeight<>(
        change.apply(value),
        master == null ? null : change.apply(master),
        offset == null ? null : change.apply(offset),
        factor);
  }

  List<T> arrays() {
    List<T> arrays = new ArrayList<>(List.of(value));
    if (master != null) {
      arrays.add(master);
    }
    if (offset != null) {
      arrays.add(offset);
    }
    return arrays;
  }
}
