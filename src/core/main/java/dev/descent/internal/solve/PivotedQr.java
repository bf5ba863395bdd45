package dev.descent.internal.solve;

import dev.descent.internal.cpu.matrix.Householder;
import dev.descent.internal.cpu.matrix.RowUpdates;
import java.util.Arrays;

/**
 * The columns of a {@link LinearModel} that belong to the free variables, scaled and factored again
 * with pivoting. That finds the rank: the columns beyond it add nothing to the earlier ones, except
 * within their own errors. A variable's position is its place in this order.
 */
final class PivotedQr {
  /** Below this, a scaled length has no square. */
  private static final double NEGLIGIBLE = Math.sqrt(Double.MIN_NORMAL);

  private final LinearModel model;
  private final int size;

  /** The columns by position. Those beyond the rank count only down to the row of the rank. */
  private final double[][] columns;

  private final double[] projection;
  private final int[] variables;
  private final double[] units;
  private int count;
  private int rank;

  PivotedQr(LinearModel model) {
    this.model = model;
    size = model.size();
    columns = new double[size][];
    for (int j = 0; j < size; j++) {
      columns[j] = new double[size];
    }
    projection = new double[size];
    variables = new int[size];
    units = new double[size];
  }

  /** Factors all the columns, scaled to length 1. */
  static PivotedQr of(LinearModel model) {
    double[] norms = new double[model.size()];
    Arrays.setAll(norms, model::columnNorm);
    PivotedQr qr = new PivotedQr(model);
    qr.factor(norms, new boolean[norms.length], new double[norms.length]);
    return qr;
  }

  /**
   * Factors the model as it stands after the held variables have moved by {@code heldSteps}.
   *
   * @param scales each is at least the length of its column
   */
  void factor(double[] scales, boolean[] held, double[] heldSteps) {
    System.arraycopy(model.column(size), 0, projection, 0, size);
    count = 0;
    for (int j = 0; j < size; j++) {
      units[j] = scales[j] < Double.MIN_NORMAL ? 0 : 1 / scales[j];
      double[] given = model.column(j);
      if (held[j]) {
        RowUpdates.subtract(projection, -heldSteps[j], given, 0, j + 1);
      } else {
        for (int i = 0; i < size; i++) {
          columns[count][i] = given[i] * units[j];
        }
        variables[count++] = j;
      }
    }
    for (rank = 0; rank < count && pivot(); rank++) {
      double[] v = columns[rank];
      double tau = Householder.reflect(v, rank, v, rank + 1, size);
      for (int k = rank + 1; k <= count; k++) {
        double[] column = k < count ? columns[k] : projection;
        Householder.apply(tau, v, column, rank, column, rank + 1, size);
      }
    }
  }

  /** Moves up the column that adds most beside its error, or returns false if none adds any. */
  private boolean pivot() {
    int best = -1;
    double largest = 0;
    for (int k = rank; k < count; k++) {
      int j = variables[k];
      double clarity = Math.sqrt(RowUpdates.dot(columns[k], columns[k], rank, size));
      boolean independent = clarity > NEGLIGIBLE;
      clarity /= model.precision(j);
      independent &= clarity > Noise.MARGIN * model.columnNorm(j) * units[j];
      if (independent && clarity > largest) {
        best = k;
        largest = clarity;
      }
    }
    if (best < 0) {
      return false;
    }
    double[] column = columns[best];
    columns[best] = columns[rank];
    columns[rank] = column;
    int variable = variables[best];
    variables[best] = variables[rank];
    variables[rank] = variable;
    return true;
  }

  /** Returns the number of free variables. */
  int count() {
    return count;
  }

  int rank() {
    return rank;
  }

  int variable(int position) {
    return variables[position];
  }

  /** Returns the change of the variable at a position that has a scaled length of 1, or else 0. */
  double unit(int position) {
    return units[variables[position]];
  }

  /** Returns the columns of the triangular factor, which end at the diagonal or the rank. */
  double[][] columns() {
    return columns;
  }

  /** Returns the residuals' coordinates along the orthogonalized columns. */
  double[] projection() {
    return projection;
  }

  /** Returns by how much the best step in the first so many variables would lower the model. */
  double decrease(int positions) {
    return RowUpdates.dot(projection, projection, 0, positions);
  }

  /**
   * Returns the step that moves the variable at a position by {@code amount}, while the earlier
   * variables make up for as much of its effect as they can.
   */
  double[] direction(int position, double amount) {
    int earlier = Math.min(position, rank);
    double[] multiples = columns[position].clone();
    solve(columns, multiples, earlier);
    double length = unit(position) == 0 ? 0 : amount / unit(position);
    double[] direction = new double[size];
    for (int k = 0; k < earlier; k++) {
      direction[variables[k]] = -length * multiples[k] * unit(k);
    }
    direction[variables[position]] = amount;
    return direction;
  }

  /**
   * Fills the step -(RᵀR)⁻¹g in the first so many variables, where R is given by its columns. With
   * g = Jᵀv, that is the step which best cancels v.
   */
  void cancel(double[][] factor, int positions, double[] g, double[] out) {
    double[] scaled = new double[positions];
    Arrays.setAll(scaled, k -> g[variables[k]] * unit(k));
    solveTransposed(factor, scaled, positions);
    solve(factor, scaled, positions);
    Arrays.fill(out, 0);
    for (int k = 0; k < positions; k++) {
      out[variables[k]] = -scaled[k] * unit(k);
    }
  }

  /** Replaces the start of b with R⁻¹b, for the upper triangle R with the given columns. */
  static void solve(double[][] factor, double[] b, int length) {
    for (int k = length - 1; k >= 0; k--) {
      b[k] /= factor[k][k];
      RowUpdates.subtract(b, b[k], factor[k], 0, k);
    }
  }

  /** The same with R⁻ᵀ. */
  static void solveTransposed(double[][] factor, double[] b, int length) {
    for (int k = 0; k < length; k++) {
      b[k] = (b[k] - RowUpdates.dot(factor[k], b, 0, k)) / factor[k][k];
    }
  }
}
