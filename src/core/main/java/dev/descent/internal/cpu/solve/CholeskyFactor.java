package dev.descent.internal.cpu.solve;

import static java.lang.Math.fma;

import dev.descent.internal.cpu.matrix.Fma;
import dev.descent.internal.cpu.threads.ThreadPool;
import org.jspecify.annotations.Nullable;

/**
 * A blocked Cholesky factorization A = LᵀL in plain Java, in place on the rows of a lower triangle.
 *
 * <p>It eliminates the last variable first. Then all the work is of one kind: to subtract multiples
 * of finished rows from the start of another row. The JIT vectorizes such loops without the Vector
 * API, and each element's terms are subtracted in one order whatever the number of threads.
 */
final class CholeskyFactor {
  /** Finished rows that are applied together. A multiple of 4. */
  private static final int PANEL = 32;

  /** Rows in one task. A multiple of 2. */
  private static final int BAND = 16;

  private final double[][] rows;
  private final @Nullable ThreadPool pool;

  /** Takes the rows of the triangle: row i has at least i + 1 elements. */
  CholeskyFactor(double[][] rows, @Nullable ThreadPool pool) {
    this.rows = rows;
    this.pool = pool;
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
      subtract(b, b[i], rows[i], i);
    }
    for (int i = 0; i < rows.length; i++) {
      b[i] = (b[i] - ArrayLoops.sumOfProducts(rows[i], b, 0, i)) / rows[i][i];
    }
  }

  private boolean factorPanel(int first, int end) {
    for (int i = end - 1; i >= first; i--) {
      double[] row = rows[i];
      int k = end;
      for (; k - 4 > i; k -= 4) {
        subtractFour(i, k - 4);
      }
      for (k--; k > i; k--) {
        subtract(row, rows[k][i], rows[k], i + 1);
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
    for (int i = end - 1; i >= Math.max(0, end - BAND); i -= 2) {
      for (int k = panel; k < panel + PANEL; k += 4) {
        if (i > 0 && Fma.IS_FAST) {
          subtractFourFromTwo(i, k);
        } else {
          subtractFour(i, k);
          if (i > 0) {
            subtractFour(i - 1, k);
          }
        }
      }
    }
  }

  /** Applies the four rows from k on to row i. */
  private void subtractFour(int i, int k) {
    double[] out = rows[i];
    double[] p = rows[k], q = rows[k + 1], r = rows[k + 2], s = rows[k + 3];
    double a = p[i], b = q[i], c = r[i], d = s[i];
    for (int j = 0; j <= i; j++) {
      out[j] -= (a * p[j] + b * q[j]) + (c * r[j] + d * s[j]);
    }
  }

  /** Applies them to rows i and i - 1 at once, which halves the loads. */
  private void subtractFourFromTwo(int i, int k) {
    double[] upper = rows[i - 1], lower = rows[i];
    double[] p = rows[k], q = rows[k + 1], r = rows[k + 2], s = rows[k + 3];
    double a = -p[i - 1], b = -q[i - 1], c = -r[i - 1], d = -s[i - 1];
    double e = -p[i], f = -q[i], g = -r[i], h = -s[i];
    for (int j = 0; j < i; j++) {
      double pj = p[j], qj = q[j], rj = r[j], sj = s[j];
      upper[j] = fma(d, sj, fma(c, rj, fma(b, qj, fma(a, pj, upper[j]))));
      lower[j] = fma(h, sj, fma(g, rj, fma(f, qj, fma(e, pj, lower[j]))));
    }
    lower[i] -= (e * e + f * f) + (g * g + h * h);
  }

  private static void subtract(double[] out, double multiple, double[] row, int length) {
    for (int j = 0; j < length; j++) {
      out[j] -= multiple * row[j];
    }
  }
}
