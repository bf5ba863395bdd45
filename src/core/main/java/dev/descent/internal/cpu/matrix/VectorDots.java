package dev.descent.internal.cpu.matrix;

import jdk.incubator.vector.DoubleVector;
import jdk.incubator.vector.VectorSpecies;

/** Dot products on the Vector API. The JIT never vectorizes one, since that reorders its sum. */
final class VectorDots {
  private static final VectorSpecies<Double> SPECIES = DoubleVector.SPECIES_PREFERRED;

  private final double[] lanes = new double[8 * SPECIES.length()];

  /** As {@link RowUpdates#dotFourWithTwo}. */
  void dotFourWithTwo(
      double[] first, double[] second, double[][] rows, int k, double[] out, int length) {
    double[] p = rows[k], q = rows[k + 1], r = rows[k + 2], s = rows[k + 3];
    DoubleVector zero = DoubleVector.zero(SPECIES);
    DoubleVector a = zero, b = zero, c = zero, d = zero, e = zero, f = zero, g = zero, h = zero;
    int whole = SPECIES.loopBound(length);
    for (int j = 0; j < whole; j += SPECIES.length()) {
      DoubleVector u = DoubleVector.fromArray(SPECIES, first, j);
      DoubleVector v = DoubleVector.fromArray(SPECIES, second, j);
      DoubleVector pj = DoubleVector.fromArray(SPECIES, p, j);
      DoubleVector qj = DoubleVector.fromArray(SPECIES, q, j);
      DoubleVector rj = DoubleVector.fromArray(SPECIES, r, j);
      DoubleVector sj = DoubleVector.fromArray(SPECIES, s, j);
      a = u.fma(pj, a);
      b = u.fma(qj, b);
      c = u.fma(rj, c);
      d = u.fma(sj, d);
      e = v.fma(pj, e);
      f = v.fma(qj, f);
      g = v.fma(rj, g);
      h = v.fma(sj, h);
    }
    // The order of reduceLanes changes once the JIT has compiled it, and the last bits with it.
    int width = SPECIES.length();
    a.intoArray(lanes, 0);
    b.intoArray(lanes, width);
    c.intoArray(lanes, 2 * width);
    d.intoArray(lanes, 3 * width);
    e.intoArray(lanes, 4 * width);
    f.intoArray(lanes, 5 * width);
    g.intoArray(lanes, 6 * width);
    h.intoArray(lanes, 7 * width);
    for (int at = 0; at < 8; at++) {
      double sum = 0;
      for (int lane = 0; lane < width; lane++) {
        sum += lanes[at * width + lane];
      }
      out[at] = sum;
    }
    for (int j = whole; j < length; j++) {
      for (int at = 0; at < 4; at++) {
        out[at] += first[j] * rows[k + at][j];
        out[4 + at] += second[j] * rows[k + at][j];
      }
    }
  }
}
