package dev.descent.internal.solve;

import dev.descent.internal.cpu.matrix.BlockedQr;
import dev.descent.internal.cpu.matrix.RowUpdates;
import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * The linear model ‖r + Jd‖² of a sum of squares. One QR factorization of J reduces it to the n
 * equations Qᵀr + Rd.
 */
final class LinearModel {
  /** A part of J with fewer elements than this is not worth waking a thread for. */
  private static final int MIN_PART = 50_000;

  private static final int MAX_PARTS = 16;

  private final int rows;
  private final int size;
  private final double[] elements;

  /** Ranges of rows, which depend on the shape alone. So the number of threads changes no bit. */
  private final BlockedQr[] parts;

  /** The first part, which takes the others in. */
  private final BlockedQr qr;

  private final double[] columnNorms;
  private final double[] gradient;
  private final double[] precisions;
  private final double[] product;

  /** The relative error of the factorization itself. */
  private final double rounding;

  LinearModel(int rows, int size) {
    this.rows = rows;
    this.size = size;
    elements = new double[rows * size];
    // Merging a part costs as much as n / 3 of its rows, and is not shared among the threads.
    int worthwhile = Math.min(rows * size / MIN_PART, rows / (8 * size));
    parts = new BlockedQr[Integer.highestOneBit(Math.clamp(worthwhile, 1, MAX_PARTS))];
    for (int part = 0; part < parts.length; part++) {
      parts[part] = new BlockedQr(rows, size);
    }
    qr = parts[0];
    columnNorms = new double[size];
    gradient = new double[size];
    precisions = new double[size];
    product = new double[size];
    rounding = Math.ulp(1.0) * Math.sqrt(rows);
  }

  int size() {
    return size;
  }

  /** Returns J, row by row, for the caller to fill. */
  double[] elements() {
    return elements;
  }

  /** Factors J, which counts as exact from then on. Returns false if it is not finite. */
  boolean factor(double[] residuals) {
    if (parts.length == 1) {
      factorPart(0, residuals);
    } else {
      IntStream.range(0, parts.length).parallel().forEach(part -> factorPart(part, residuals));
    }
    for (int part = 1; part < parts.length; part++) {
      qr.add(parts[part]);
    }
    boolean finite = true;
    for (int j = 0; j < size; j++) {
      columnNorms[j] = RowUpdates.norm(column(j), 0, j + 1);
      gradient[j] = 2 * RowUpdates.dot(column(j), column(size), 0, j + 1);
      precisions[j] = rounding;
      finite &= Double.isFinite(columnNorms[j]);
    }
    return finite;
  }

  private void factorPart(int part, double[] residuals) {
    parts[part].clear();
    parts[part].addRows(elements, residuals, firstRow(part), firstRow(part + 1));
  }

  private int firstRow(int part) {
    return (int) ((long) rows * part / parts.length);
  }

  /** Returns column j of R, or Qᵀr for j = n. */
  double[] column(int j) {
    return qr.column(j);
  }

  double columnNorm(int j) {
    return columnNorms[j];
  }

  /** Returns the error of column j, as a share of its length. */
  double precision(int j) {
    return precisions[j];
  }

  void setPrecision(int j, double precision) {
    precisions[j] = Math.max(precision, rounding);
  }

  /** Returns element j of the gradient of the sum of squares, 2Jᵀr. */
  double gradient(int j) {
    return gradient[j];
  }

  double gradientNorm() {
    return Differences.norm(gradient);
  }

  /** Returns about the size of the terms that make up the residuals. Rounding grows with it. */
  double terms(ResidualPoint point) {
    return terms(point.x, point.value);
  }

  double terms(double[] x, double value) {
    double sum = Math.sqrt(value);
    for (int j = 0; j < size; j++) {
      sum += Math.abs(x[j]) * columnNorms[j];
    }
    return sum;
  }

  /** Returns by how much a step lowers the model. */
  double decrease(double[] step) {
    Arrays.fill(product, 0);
    for (int j = 0; j < size; j++) {
      RowUpdates.subtract(product, step[j], column(j), 0, j + 1);
    }
    return 2 * RowUpdates.dot(product, column(size), 0, size)
        - RowUpdates.dot(product, product, 0, size);
  }

  /** Returns element i of Jd. */
  double rowTimes(int i, double[] step) {
    double sum = 0;
    for (int j = 0; j < size; j++) {
      sum += elements[i * size + j] * step[j];
    }
    return sum;
  }

  /** Adds row i of J, times a number, to a vector. Over all rows, that multiplies by Jᵀ. */
  void addRow(int i, double multiple, double[] out) {
    for (int j = 0; j < size; j++) {
      out[j] += multiple * elements[i * size + j];
    }
  }
}
