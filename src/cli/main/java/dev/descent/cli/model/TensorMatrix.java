package dev.descent.cli.model;

import dev.descent.Tensor;

/** A row-major F32 matrix at the start of a tensor, or the transpose of one. */
record TensorMatrix(Tensor tensor, int rows, int columns, boolean isTransposed) {
  TensorMatrix(Tensor tensor, int rows, int columns) {
    this(tensor, rows, columns, false);
  }

  TensorMatrix transposed() {
    return new TensorMatrix(tensor, columns, rows, !isTransposed);
  }

  /** Returns the length of a row as it is stored. */
  int stride() {
    return isTransposed ? rows : columns;
  }

  int size() {
    return rows * columns;
  }
}
