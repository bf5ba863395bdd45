package dev.descent.internal.cpu.matrix;

import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * The factor R of A = QR, and Qᵀb, for a matrix whose rows are added a block at a time. A block
 * stays in the cache while Householder reflections merge it into R, four at a time. Neither Q nor A
 * is kept, and AᵀA is never formed, since that would square the condition number.
 */
public final class BlockedQr {
  /** Rows in a block. With 300 columns it fills a cache of 1 MB. */
  private static final int BLOCK = 400;

  private static final int PANEL = 4;

  /** With fewer columns, a fit is over before the JIT has compiled the Vector API. */
  private static final int MIN_VECTOR_SIZE = 64;

  private final int size;
  private final int height;

  /** The columns of R, then Qᵀb, then zeros that complete a pair. */
  private final double[][] triangle;

  /** The same columns of the rows that are being added. */
  private final double[][] block;

  private final double[] taus = new double[PANEL];

  /** The dot products of the panel's reflections with each other. */
  private final double[] overlaps = new double[PANEL * PANEL];

  private final double[] multiples = new double[2 * PANEL];

  /** Null for a narrow matrix, or in a JVM that was started without the Vector API. */
  private final @Nullable VectorDots vectorDots;

  /** Starts with no rows. It will be given at most {@code rows} in one call. */
  public BlockedQr(int rows, int size) {
    this.size = size;
    height = Math.min(rows, BLOCK);
    boolean vectorize =
        size >= MIN_VECTOR_SIZE
            && Fma.IS_FAST
            && ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent();
    vectorDots = vectorize ? new VectorDots() : null;
    triangle = new double[size + 2][];
    block = new double[size + 2][];
    for (int j = 0; j < size + 2; j++) {
      triangle[j] = new double[size];
      block[j] = new double[height];
    }
  }

  /** Returns column j of R, or Qᵀb for j = n. The caller may fill in a triangle to start from. */
  public double[] column(int j) {
    return triangle[j];
  }

  /** Returns those columns. */
  public double[][] columns() {
    return triangle;
  }

  public void clear() {
    for (double[] column : triangle) {
      Arrays.fill(column, 0);
    }
  }

  /** Adds a range of the rows of A and b. */
  public void addRows(double[] rowMajor, double[] b, int from, int to) {
    for (int first = from; first < to; first += height) {
      int rows = Math.min(height, to - first);
      for (int j = 0; j < size; j++) {
        double[] column = block[j];
        for (int i = 0, at = first * size + j; i < rows; i++, at += size) {
          column[i] = rowMajor[at];
        }
      }
      System.arraycopy(b, first, block[size], 0, rows);
      merge(rows, size);
    }
  }

  /** Adds all the rows that another factorization has taken. */
  public void add(BlockedQr other) {
    for (int first = 0; first < size; first += height) {
      int rows = Math.min(height, size - first);
      for (int j = 0; j <= size; j++) {
        System.arraycopy(other.triangle[j], first, block[j], 0, rows);
      }
      merge(rows, -first);
    }
  }

  /** Adds the rows of a multiple of the identity matrix, with zeros in b. */
  public void addIdentity(double multiple) {
    for (int first = 0; first < size; first += height) {
      int rows = Math.min(height, size - first);
      for (int j = 0; j <= size; j++) {
        Arrays.fill(block[j], 0);
      }
      for (int i = 0; i < rows; i++) {
        block[first + i][i] = multiple;
      }
      merge(rows, -first);
    }
  }

  /**
   * Merges the block into R.
   *
   * @param band column j of the block is 0 below row j + band, which saves work if that is small
   */
  private void merge(int blockRows, int band) {
    for (int k = 0; k < size; k += PANEL) {
      int rows = band == size ? blockRows : Math.clamp(k + PANEL + band, 0, blockRows);
      // The last panel takes b along.
      int end = k + PANEL < size ? k + PANEL : size + 1;
      for (int p = k; p < Math.min(end, size); p++) {
        taus[p - k] = Householder.reflect(triangle[p], p, block[p], 0, rows);
        for (int j = p + 1; j < end; j++) {
          Householder.apply(taus[p - k], block[p], triangle[j], p, block[j], 0, rows);
        }
      }
      if (end <= size) {
        applyPanel(k, rows);
      }
    }
  }

  /** Applies the four reflections from k on to all later columns, in two passes over each. */
  private void applyPanel(int k, int rows) {
    for (int p = 1; p < PANEL; p++) {
      for (int q = 0; q < p; q++) {
        overlaps[p * PANEL + q] = RowUpdates.dot(block[k + p], block[k + q], 0, rows);
      }
    }
    for (int j = k + PANEL; j <= size; j += 2) {
      if (vectorDots == null) {
        RowUpdates.dotFourWithTwo(block[j], block[j + 1], block, k, multiples, rows);
      } else {
        vectorDots.dotFourWithTwo(block[j], block[j + 1], block, k, multiples, rows);
      }
      findMultiples(triangle[j], k, 0);
      findMultiples(triangle[j + 1], k, PANEL);
      RowUpdates.subtractFourFromTwo(block[j], block[j + 1], block, k, multiples, rows);
    }
    Arrays.fill(block[size + 1], 0); // In case a NaN has spread to it.
  }

  /** Turns a column's dot products into the multiples to subtract, and updates its part in R. */
  private void findMultiples(double[] heads, int k, int at) {
    for (int p = 0; p < PANEL; p++) {
      double sum = heads[k + p] + multiples[at + p];
      for (int q = 0; q < p; q++) {
        sum -= overlaps[p * PANEL + q] * multiples[at + q];
      }
      multiples[at + p] = taus[p] * sum;
      heads[k + p] -= multiples[at + p];
    }
  }
}
