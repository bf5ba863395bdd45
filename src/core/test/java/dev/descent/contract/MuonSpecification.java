package dev.descent.contract;

import static java.lang.Math.max;
import static java.lang.Math.sqrt;

import dev.descent.Muon;
import java.util.Arrays;
import java.util.List;

/** What Muon does with its direction, in float64, for one matrix and its parts. */
final class MuonSpecification {
  private final Muon rule;
  private final int columns;
  private final double[] rowVariance;

  MuonSpecification(Muon rule, int rows, int columns) {
    this.rule = rule;
    this.columns = columns;
    rowVariance = new double[rows];
  }

  /** Returns what to subtract from the weights, apart from their decay. */
  double[] change(double[] direction, double rate) {
    double[] change = new double[direction.length];
    List<Integer> split = rule.split().isEmpty() ? List.of(rowVariance.length) : rule.split();
    for (int part = 0, first = 0; first < rowVariance.length; part++) {
      int rows = split.get(part % split.size());
      double[] x =
          orthogonalize(Arrays.copyOfRange(direction, first * columns, (first + rows) * columns));
      if (rule.norMuon()) {
        normalizeRows(x, first);
      }
      for (int i = 0; i < x.length; i++) {
        change[first * columns + i] = rate * adjustment(rows) * x[i];
      }
      first += rows;
    }
    return change;
  }

  private double adjustment(double rows) {
    return switch (rule.rateAdjustment()) {
      case ORIGINAL -> sqrt(max(1, rows / columns));
      case MATCH_RMS_ADAMW -> 0.2 * sqrt(max(rows, columns));
      case SPECTRAL_UNCLAMPED -> sqrt(rows / columns);
    };
  }

  private void normalizeRows(double[] x, int firstRow) {
    double before = Specification.norm(x);
    for (int at = 0, row = firstRow; at < x.length; at += columns, row++) {
      double mean = Arrays.stream(x, at, at + columns).map(value -> value * value).sum() / columns;
      rowVariance[row] += (1 - rule.beta2()) * (mean - rowVariance[row]);
      for (int i = at; i < at + columns; i++) {
        x[i] /= sqrt(rowVariance[row]) + 1e-8;
      }
    }
    double after = Specification.norm(x);
    Arrays.setAll(x, i -> after == 0 ? 0 : x[i] * before / after);
  }

  /** X = aX + bXXᵀX + cXXᵀXXᵀX is the same for a matrix and its transpose. */
  private double[] orthogonalize(double[] direction) {
    double scale = max(Specification.norm(direction), rule.epsilon());
    double[] x = Arrays.stream(direction).map(value -> value / scale).toArray();
    Muon.NewtonSchulz k = rule.newtonSchulz();
    for (int step = 0; step < k.steps(); step++) {
      double[] cubic = gramTimes(x, x);
      double[] quintic = gramTimes(x, cubic);
      for (int i = 0; i < x.length; i++) {
        x[i] = k.a(step) * x[i] + k.b(step) * cubic[i] + k.c(step) * quintic[i];
      }
    }
    return x;
  }

  /** Returns X(XᵀY). */
  private double[] gramTimes(double[] x, double[] y) {
    int rows = x.length / columns;
    double[] inner = new double[columns * columns];
    double[] result = new double[x.length];
    for (int i = 0; i < inner.length; i++) {
      for (int row = 0; row < rows; row++) {
        inner[i] += x[row * columns + i / columns] * y[row * columns + i % columns];
      }
    }
    for (int i = 0; i < result.length; i++) {
      for (int k = 0; k < columns; k++) {
        result[i] += x[i / columns * columns + k] * inner[k * columns + i % columns];
      }
    }
    return result;
  }
}
