package dev.descent.internal.cpu.solve;

import dev.descent.internal.cpu.matrix.RowUpdates;
import dev.descent.internal.cpu.threads.ThreadPool;
import org.jspecify.annotations.Nullable;

/**
 * A blocked Cholesky factorization A = LᵀL in plain Java, in place on the rows of a lower triangle.
 *
 * <p>It eliminates the last variable first. Then all the work is of one kind: to subtract multiples
 * of finished rows from the start of another row. Each element's terms are subtracted in one order
 * whatever the number of threads.
 */
final class CholeskyFactor {
  /** Finished rows that are applied together. A multiple of 4. */
  private static final int PANEL = 32;

  /** Rows in one task. A multiple of 2. */
  private static final int BAND = 16;

  private final double[][] rows;
  private final @Nullable ThreadPool pool;

  /** Room for each band's 8 multiples, padded so that threads share no cache line. */
  private final double[][] scratch;

  /** Takes the rows of the triangle: row i has at least i + 1 elements. */
  CholeskyFactor(double[][] rows, @Nullable ThreadPool pool) {
    this.rows = rows;
    this.pool = pool;
    scratch = new double[rows.length / BAND + 1][24];
  }

  /** Replaces A with L, and returns false if A is not finite and positive definite. */
  boolean factor() {
    // The short panel comes last, so that every panel which updates other rows is whole.
    for (int end = rows.length; end > 0; end -= PANEL) {
      int first = Math.max(0, end - PANEL);
      if (!factorPanel(first, end)) {
        return false;
      }
      share(Math.ceilDiv(first, BAND), (task, _) -> update(first - task * BAND, first));
    }
    return true;
  }

  /** Runs tasks on the factor's threads. */
  void share(int tasks, ThreadPool.Job job) {
    if (pool == null) {
      ThreadPool.runAlone(tasks, job);
    } else {
      pool.run(tasks, job);
    }
  }

  /** Replaces b with A⁻¹b. */
  void solve(double[] b) {
    for (int i = rows.length - 1; i >= 0; i--) {
      b[i] /= rows[i][i];
      RowUpdates.subtract(b, b[i], rows[i], 0, i);
    }
    for (int i = 0; i < rows.length; i++) {
      b[i] = (b[i] - RowUpdates.dot(rows[i], b, 0, i)) / rows[i][i];
    }
  }

  private boolean factorPanel(int first, int end) {
    double[] multiples = scratch[0];
    for (int i = end - 1; i >= first; i--) {
      double[] row = rows[i];
      int k = end;
      for (; k - 4 > i; k -= 4) {
        subtractFour(i, k - 4, multiples);
      }
      for (k--; k > i; k--) {
        RowUpdates.subtract(row, rows[k][i], rows[k], 0, i + 1);
      }
      // An element that is not finite spreads to the pivot of its column.
      if (!(row[i] > 0 && Double.isFinite(row[i]))) {
        return false;
      }
      double pivot = Math.sqrt(row[i]);
      double inverse = 1 / pivot;
      for (int j = 0; j < i; j++) {
        row[j] *= inverse;
      }
      row[i] = pivot;
    }
    return true;
  }

  /** Applies the panel that starts at row {@code panel} to the band of rows below {@code end}. */
  private void update(int end, int panel) {
    double[] multiples = scratch[end / BAND];
    for (int i = end - 1; i >= Math.max(0, end - BAND); i -= 2) {
      for (int k = panel; k < panel + PANEL; k += 4) {
        if (i > 0) {
          subtractFourFromTwo(i, k, multiples);
        } else {
          subtractFour(i, k, multiples);
        }
      }
    }
  }

  /** Applies the four rows from k on to row i. */
  private void subtractFour(int i, int k, double[] multiples) {
    for (int p = 0; p < 4; p++) {
      multiples[p] = rows[k + p][i];
    }
    RowUpdates.subtractFour(rows[i], rows, k, multiples, i + 1);
  }

  /** Applies them to rows i - 1 and i at once. */
  private void subtractFourFromTwo(int i, int k, double[] multiples) {
    for (int p = 0; p < 4; p++) {
      multiples[p] = rows[k + p][i - 1];
      multiples[4 + p] = rows[k + p][i];
    }
    RowUpdates.subtractFourFromTwo(rows[i - 1], rows[i], rows, k, multiples, i);
    rows[i][i] -= RowUpdates.dot(multiples, multiples, 4, 8);
  }
}
