package dev.descent.internal.cpu;

import static dev.descent.internal.cpu.ProductTile.COLUMNS;
import static dev.descent.internal.cpu.ProductTile.ROWS;

import dev.descent.internal.cpu.threads.Workers;
import dev.descent.internal.memory.Span;
import java.util.Arrays;

/**
 * Matrix products as tensor cores form them: bf16 values in, summed in fp32, and rounded to bf16
 * once. The values are held as row-major floats.
 */
final class Bf16Product {
  private final Team team;
  private final Workers.Job job = this::multiplyPanel;

  /** For each thread, a strip of the right factor's columns, and then one tile of sums. */
  private final float[][] panels;

  private float[] left = new float[0];
  private float[] right = left;
  private float[] result = left;
  private int height;
  private int width;
  private int depth;
  private float alpha;
  private float beta;
  private boolean symmetric;

  Bf16Product(Team team, int greatestDepth) {
    this.team = team;
    panels = new float[team.threads()][panelSize(greatestDepth)];
  }

  /** Sets result = αXXᵀ + βX, for X of {@code height} × {@code depth}. β needs a symmetric X. */
  void gram(float[] x, int height, int depth, float alpha, float beta, float[] result) {
    run(x, x, height, height, depth, alpha, beta, result, true);
  }

  /** Sets result = AX + βX, for a square A and X of {@code height} × {@code width}. */
  void apply(float[] a, float[] x, int height, int width, float beta, float[] result) {
    run(a, x, height, width, height, 1, beta, result, false);
  }

  static long scratchBytes(int threads, int greatestDepth) {
    return (long) Float.BYTES * threads * panelSize(greatestDepth);
  }

  private static int panelSize(int greatestDepth) {
    return greatestDepth == 0 ? 0 : (greatestDepth + ROWS) * COLUMNS;
  }

  static float round(float value) {
    return Float.intBitsToFloat(Span.toBfloat16(value) << 16);
  }

  private void run(
      float[] left,
      float[] right,
      int height,
      int width,
      int depth,
      float alpha,
      float beta,
      float[] result,
      boolean symmetric) {
    this.left = left;
    this.right = right;
    this.height = height;
    this.width = width;
    this.depth = depth;
    this.alpha = alpha;
    this.beta = beta;
    this.result = result;
    this.symmetric = symmetric;
    team.run(Math.ceilDiv(width, COLUMNS), job);
  }

  private void multiplyPanel(int task, int worker) {
    float[] panel = panels[worker];
    int first = task * COLUMNS;
    int columns = Math.min(COLUMNS, width - first);
    if (columns < COLUMNS) {
      Arrays.fill(panel, 0);
    }
    for (int k = 0; k < depth; k++) {
      for (int j = 0; j < columns; j++) {
        panel[k * COLUMNS + j] = right[symmetric ? (first + j) * depth + k : k * width + first + j];
      }
    }
    for (int row = symmetric ? first : 0; row < height; row += ROWS) {
      ProductTile.sum(left, row, height - 1, depth, panel);
      for (int i = row; i < Math.min(row + ROWS, height); i++) {
        storeRow(panel, (depth + i - row) * COLUMNS, i, first, columns);
      }
    }
  }

  private void storeRow(float[] sums, int offset, int row, int first, int columns) {
    for (int j = 0; j < columns; j++) {
      int at = row * width + first + j;
      result[at] = round(alpha * sums[offset + j] + (beta == 0 ? 0 : beta * right[at]));
      if (symmetric) {
        result[(first + j) * width + row] = result[at];
      }
    }
  }
}
