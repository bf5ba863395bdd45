package dev.descent.internal.plan;

import java.util.List;

/** A tensor that is not empty, as matrices over its last two axes. A vector is a single row. */
public record MatrixStack(long matrices, long rows, long columns) {
  public static MatrixStack of(List<Long> shape) {
    long columns = shape.isEmpty() ? 1 : shape.getLast();
    long rows = shape.size() < 2 ? 1 : shape.get(shape.size() - 2);
    return new MatrixStack(Extent.ELEMENTS.size(shape) / rows / columns, rows, columns);
  }

  public long allRows() {
    return matrices * rows;
  }
}
