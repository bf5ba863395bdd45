package dev.descent.internal.plan;

import java.util.List;

/**
 * The shape of a state: one value per element, per row, and so on. Rows and columns are a tensor's
 * last two axes.
 */
public enum Extent {
  /** Each element. The frame loads and stores such a state, and no other. */
  ELEMENTS,
  /** Each element of a vector or a scalar. Other tensors lack the state. */
  VECTOR_ELEMENTS,
  /** Each row of each matrix. A vector lacks the state. */
  ROWS,
  /** Each column of each matrix. A vector lacks the state. */
  COLUMNS,
  /** Each index of the first axis, such as a filter's output channels. A vector lacks the state. */
  FIRST_AXIS;

  public boolean appliesTo(List<Long> shape) {
    return this == ELEMENTS || (this == VECTOR_ELEMENTS) == (shape.size() < 2);
  }

  /** Returns the number of values, for a shape that this applies to. An empty tensor has none. */
  public long size(List<Long> shape) {
    if (shape.contains(0L)) {
      return 0;
    }
    long elements = shape.stream().reduce(1L, (a, b) -> a * b);
    return switch (this) {
      case ELEMENTS, VECTOR_ELEMENTS -> elements;
      case ROWS -> elements / shape.getLast();
      case COLUMNS -> elements / shape.get(shape.size() - 2);
      case FIRST_AXIS -> shape.getFirst();
    };
  }
}
