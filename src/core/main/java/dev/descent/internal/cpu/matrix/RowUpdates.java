package dev.descent.internal.cpu.matrix;

import static java.lang.Math.fma;

/**
 * Subtracts multiples of vectors from others, in float64. Most of the work of a blocked Cholesky or
 * QR factorization is of this kind, and the JIT vectorizes it without the Vector API.
 */
public final class RowUpdates {
  private RowUpdates() {}

  public static void subtract(double[] out, double multiple, double[] row, int from, int to) {
    for (int j = from; j < to; j++) {
      out[j] -= multiple * row[j];
    }
  }

  /** Subtracts the four rows from k on, times the first four multiples, from the start of out. */
  public static void subtractFour(
      double[] out, double[][] rows, int k, double[] multiples, int length) {
    double[] p = rows[k], q = rows[k + 1], r = rows[k + 2], s = rows[k + 3];
    double a = multiples[0], b = multiples[1], c = multiples[2], d = multiples[3];
    for (int j = 0; j < length; j++) {
      out[j] -= (a * p[j] + b * q[j]) + (c * r[j] + d * s[j]);
    }
  }

  /** Does the same for two vectors at once, which halves the loads. It takes eight multiples. */
  public static void subtractFourFromTwo(
      double[] first, double[] second, double[][] rows, int k, double[] multiples, int length) {
    double[] p = rows[k], q = rows[k + 1], r = rows[k + 2], s = rows[k + 3];
    double a = -multiples[0], b = -multiples[1], c = -multiples[2], d = -multiples[3];
    double e = -multiples[4], f = -multiples[5], g = -multiples[6], h = -multiples[7];
    for (int j = 0; j < length; j++) {
      double pj = p[j], qj = q[j], rj = r[j], sj = s[j];
      first[j] = plus(d, sj, plus(c, rj, plus(b, qj, plus(a, pj, first[j]))));
      second[j] = plus(h, sj, plus(g, rj, plus(f, qj, plus(e, pj, second[j]))));
    }
  }

  /** Fills the eight dot products of two vectors with the four rows from k on, in that order. */
  static void dotFourWithTwo(
      double[] first, double[] second, double[][] rows, int k, double[] out, int length) {
    double[] p = rows[k], q = rows[k + 1], r = rows[k + 2], s = rows[k + 3];
    double a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0;
    for (int j = 0; j < length; j++) {
      double pj = p[j], qj = q[j], rj = r[j], sj = s[j], u = first[j], v = second[j];
      a = plus(u, pj, a);
      b = plus(u, qj, b);
      c = plus(u, rj, c);
      d = plus(u, sj, d);
      e = plus(v, pj, e);
      f = plus(v, qj, f);
      g = plus(v, rj, g);
      h = plus(v, sj, h);
    }
    out[0] = a;
    out[1] = b;
    out[2] = c;
    out[3] = d;
    out[4] = e;
    out[5] = f;
    out[6] = g;
    out[7] = h;
  }

  /** Returns a dot product. It runs several sums at once, and gives the same bits everywhere. */
  public static double dot(double[] u, double[] v, int from, int to) {
    double even = 0;
    double odd = 0;
    int i = from;
    for (; i < to - 3; i += 4) {
      even += u[i] * v[i] + u[i + 2] * v[i + 2];
      odd += u[i + 1] * v[i + 1] + u[i + 3] * v[i + 3];
    }
    for (; i < to; i++) {
      even += u[i] * v[i];
    }
    return even + odd;
  }

  /** Returns the Euclidean length, even where its square is out of range. */
  public static double norm(double[] u, int from, int to) {
    double sum = dot(u, u, from, to);
    if (sum >= Double.MIN_NORMAL && sum <= Double.MAX_VALUE) {
      return Math.sqrt(sum);
    }
    double norm = 0;
    for (int i = from; i < to; i++) {
      norm = u[i] == 0 ? norm : Math.hypot(norm, u[i]);
    }
    return norm;
  }

  private static double plus(double a, double b, double sum) {
    return Fma.IS_FAST ? fma(a, b, sum) : a * b + sum;
  }
}
