package dev.descent.adapter;

import dev.descent.Tensor;
import org.jspecify.annotations.Nullable;

/**
 * A parameter's gradient.
 *
 * @param values of the weight's shape, or one row for each of {@code rows}
 * @param rows null for a dense gradient, or the row indices of a {@linkplain
 *     dev.descent.Parameter#sparse sparse} one
 */
public record Gradient(Tensor values, @Nullable Tensor rows) {
  /** Describes a dense gradient. */
  public Gradient(Tensor values) {
    this(values, null);
  }
}
