package dev.descent.cli.model;

import static dev.descent.internal.cpu.ProductTile.COLUMNS;
import static dev.descent.internal.cpu.ProductTile.ROWS;
import static dev.descent.internal.cpu.trace.Species.FLOATS;
import static dev.descent.internal.cpu.trace.Species.LANES;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import dev.descent.internal.cpu.ProductTile;
import dev.descent.internal.cpu.threads.Workers;
import java.lang.foreign.MemorySegment;
import java.nio.ByteOrder;
import jdk.incubator.vector.FloatVector;

/**
 * Matrix products on the device's threads, one strip of columns to a task. Each sum runs in one
 * order, so the bits depend on neither the threads nor the width of a vector.
 */
final class CpuProduct {
  /** Fewer multiplications than this take less time than waking a thread. */
  private static final long FEWEST_SHARED = 1 << 21;

  private static final ByteOrder ORDER = ByteOrder.nativeOrder();

  private final Workers workers;
  private final float[][] panels;

  /** The left factor, row by row. */
  private float[] rows = new float[0];

  CpuProduct(Workers workers) {
    this.workers = workers;
    panels = new float[workers.threads()][0];
  }

  void multiply(Matrix left, Matrix right, Matrix product) {
    packLeft(left);
    int strips = Math.ceilDiv(product.columns(), COLUMNS);
    Workers.Job job = (strip, worker) -> multiplyStrip(right, product, strip * COLUMNS, worker);
    if ((long) product.size() * right.rows() < FEWEST_SHARED) {
      Workers.runAlone(strips, job);
    } else {
      workers.run(strips, job);
    }
  }

  private void packLeft(Matrix left) {
    if (rows.length < left.size()) {
      rows = new float[left.size()];
    }
    MemorySegment source = left.tensor().segment();
    if (!left.isTransposed()) {
      MemorySegment.copy(source, JAVA_FLOAT, 0, rows, 0, left.size());
      return;
    }
    int height = left.rows();
    int depth = left.columns();
    for (int k = 0; k < depth; k++) {
      long start = (long) k * height;
      for (int i = 0; i < height; i++) {
        rows[i * depth + k] = source.getAtIndex(JAVA_FLOAT, start + i);
      }
    }
  }

  private void multiplyStrip(Matrix right, Matrix product, int first, int worker) {
    int depth = right.rows();
    if (panels[worker].length < (depth + ROWS) * COLUMNS) {
      panels[worker] = new float[(depth + ROWS) * COLUMNS];
    }
    float[] panel = panels[worker];
    int columns = Math.min(COLUMNS, product.columns() - first);
    packRight(right, first, columns, panel);
    MemorySegment target = product.tensor().segment();
    for (int row = 0; row < product.rows(); row += ROWS) {
      ProductTile.sum(rows, row, product.rows() - 1, depth, panel);
      for (int i = row; i < Math.min(row + ROWS, product.rows()); i++) {
        long offset = Float.BYTES * ((long) i * product.columns() + first);
        store(panel, (depth + i - row) * COLUMNS, columns, target, offset);
      }
    }
  }

  /** The columns past the last keep what they held: their sums are never stored. */
  private static void packRight(Matrix right, int first, int columns, float[] panel) {
    MemorySegment source = right.tensor().segment();
    long rowStep = right.isTransposed() ? 1 : right.stride();
    long columnStep = right.isTransposed() ? right.stride() : 1;
    for (int k = 0; k < right.rows(); k++) {
      long start = k * rowStep + first * columnStep;
      if (columnStep == 1 && columns == COLUMNS) {
        load(source, start, panel, k * COLUMNS);
        load(source, start + LANES, panel, k * COLUMNS + LANES);
      } else {
        for (int j = 0; j < columns; j++) {
          panel[k * COLUMNS + j] = source.getAtIndex(JAVA_FLOAT, start + j * columnStep);
        }
      }
    }
  }

  private static void load(MemorySegment source, long index, float[] panel, int to) {
    FloatVector.fromMemorySegment(FLOATS, source, Float.BYTES * index, ORDER).intoArray(panel, to);
  }

  private static void store(float[] sums, int from, int count, MemorySegment target, long offset) {
    if (count < COLUMNS) {
      MemorySegment.copy(sums, from, target, JAVA_FLOAT, offset, count);
      return;
    }
    FloatVector.fromArray(FLOATS, sums, from).intoMemorySegment(target, offset, ORDER);
    FloatVector.fromArray(FLOATS, sums, from + LANES)
        .intoMemorySegment(target, offset + (long) Float.BYTES * LANES, ORDER);
  }
}
