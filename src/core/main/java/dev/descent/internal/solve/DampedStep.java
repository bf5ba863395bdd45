package dev.descent.internal.solve;

import dev.descent.internal.cpu.matrix.BlockedQr;
import dev.descent.internal.cpu.matrix.RowUpdates;
import org.jspecify.annotations.Nullable;

/**
 * The Levenberg-Marquardt step for a trust region. In the scaled variables of a {@link PivotedQr},
 * it minimizes ‖r + Jd‖² + ‖μd‖², with the least damping μ that keeps d inside the region.
 */
final class DampedStep {
  private static final double EPSILON = Math.ulp(1.0);

  private final PivotedQr qr;
  private final int size;
  private final double[] scaled;
  private final double[] work;

  /** The columns of the triangular factor that gave the last step. */
  private double[][] factor;

  private int positions;

  /** Made on first use: many fits take Gauss-Newton steps throughout. */
  private @Nullable BlockedQr damped;

  DampedStep(PivotedQr qr, int size) {
    this.qr = qr;
    this.size = size;
    scaled = new double[size];
    work = new double[size];
    factor = qr.columns();
  }

  /** Fills the free variables' part of the best step within a radius, give or take a tenth. */
  void find(double radius, double[] out) {
    int rank = qr.rank();
    // With dependent columns, a trace of damping picks the shortest of the best steps.
    double damping =
        rank == qr.count() || rank == 0
            ? 0
            : Math.sqrt(EPSILON) * Math.abs(qr.columns()[rank - 1][rank - 1]);
    // Newton's method on 1 / length, which is nearly linear in μ² (Hebden, 1973).
    for (int iteration = 0; iteration < 100; iteration++) {
      double length = solve(damping);
      if (!(length > 1.1 * radius)) {
        break;
      }
      for (int k = 0; k < positions; k++) {
        work[k] = scaled[k] / length;
      }
      PivotedQr.solveTransposed(factor, work, positions);
      double more = Math.sqrt(length / radius - 1) / RowUpdates.norm(work, 0, positions);
      damping = Math.hypot(damping, more > 0 ? more : EPSILON);
    }
    for (int k = 0; k < qr.count(); k++) {
      out[qr.variable(k)] = k < positions ? -scaled[k] * qr.unit(k) : 0;
    }
  }

  /** Fills the step that best cancels v, at the last step's damping. It takes Jᵀv. */
  void cancel(double[] product, double[] out) {
    qr.cancel(factor, positions, product, out);
  }

  /** Leaves the step's negative in {@link #scaled}, and returns its length. */
  private double solve(double damping) {
    int rank = qr.rank();
    double[] right = qr.projection();
    factor = qr.columns();
    positions = rank;
    if (damping > 0) {
      BlockedQr stacked = damped == null ? new BlockedQr(size, size) : damped;
      damped = stacked;
      stacked.clear();
      positions = qr.count();
      for (int k = 0; k < positions; k++) {
        System.arraycopy(factor[k], 0, stacked.column(k), 0, Math.min(k + 1, rank));
      }
      System.arraycopy(right, 0, stacked.column(size), 0, rank);
      stacked.addIdentity(damping);
      factor = stacked.columns();
      right = stacked.column(size);
    }
    System.arraycopy(right, 0, scaled, 0, positions);
    PivotedQr.solve(factor, scaled, positions);
    return RowUpdates.norm(scaled, 0, positions);
  }
}
