package dev.descent.contract;

import static java.lang.Math.max;
import static java.lang.Math.sqrt;

import dev.descent.Adafactor;

/** Adafactor in float64, for a stack of matrices, or with 0 rows for a vector. */
final class AdafactorSpecification {
  private final Adafactor rule;
  private final int rows;
  private final int columns;
  private final double[] ofRows;
  private final double[] ofColumns;

  AdafactorSpecification(Adafactor rule, int size, int rows, int columns) {
    this.rule = rule;
    this.rows = rows;
    this.columns = columns;
    ofRows = new double[size / columns];
    ofColumns = new double[size / max(rows, 1)];
  }

  /** Returns what to subtract from the weights, apart from their decay. */
  double[] change(double[] g, double[] weights, double rate, int t) {
    double b = Math.pow(t, -rule.decayRate());
    double added = rule.t5Form() ? rule.epsilon() : 0;
    double least = rule.t5Form() ? 0 : rule.epsilon();
    int height = max(rows, 1);
    for (int i = 0; i < ofRows.length; i++) {
      ofRows[i] *= 1 - b;
    }
    for (int j = 0; j < ofColumns.length; j++) {
      ofColumns[j] *= 1 - b;
    }
    for (int k = 0; k < g.length; k++) {
      ofRows[k / columns] += b * (g[k] * g[k] + added) / columns;
      ofColumns[column(k)] += b * (g[k] * g[k] + added) / height;
    }
    double[] means = new double[ofRows.length / height];
    for (int i = 0; i < ofRows.length; i++) {
      means[i / height] += ofRows[i] / height;
    }
    double[] u = new double[g.length];
    for (int k = 0; k < g.length; k++) {
      double share = rows == 0 ? 1 : ofRows[k / columns] / max(means[k / columns / rows], least);
      u[k] = g[k] / sqrt(max(share * ofColumns[column(k)], least * least));
    }
    double alpha =
        rule.t5Form() ? rate : max(rule.minimumScale(), rms(weights)) * Math.min(rate, 1 / sqrt(t));
    double factor = alpha / max(1, rms(u) / rule.clipThreshold());
    for (int k = 0; k < g.length; k++) {
      u[k] *= factor;
    }
    return u;
  }

  private int column(int element) {
    return element / columns / max(rows, 1) * columns + element % columns;
  }

  private static double rms(double[] values) {
    return Specification.norm(values) / sqrt(values.length);
  }
}
