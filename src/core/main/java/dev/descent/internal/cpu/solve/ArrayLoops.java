package dev.descent.internal.cpu.solve;

import static java.lang.Math.abs;
import static java.lang.Math.max;
import static java.lang.Math.min;
import static java.lang.Math.signum;

import dev.descent.internal.cpu.matrix.RowUpdates;
import dev.descent.internal.solve.Heap;
import dev.descent.internal.solve.Operation;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;

/**
 * Plain Java on {@code double[]}. It needs no JVM flag and no warm-up of the Vector API, and gives
 * the same bits on every processor. The JIT vectorizes the sums of vectors; the dot products keep
 * up with memory by running several sums at once.
 */
final class ArrayLoops implements Loops<double[]> {
  @Override
  public double[] vector(long size) {
    return new double[(int) size];
  }

  @Override
  public List<double[]> rows(long size) {
    return Heap.allocate(size, () -> Stream.generate(() -> vector(size)).limit(size).toList());
  }

  @Override
  public double[] square(long size) {
    return Heap.square(size);
  }

  @Override
  public double get(double[] u, long index) {
    return u[(int) index];
  }

  @Override
  public void read(double[] u, long from, double[] out) {
    System.arraycopy(u, (int) from, out, 0, out.length);
  }

  @Override
  public void set(double[] out, long index, double value) {
    out[(int) index] = value;
  }

  @Override
  public void clear(double[] out, long from, long to) {
    Arrays.fill(out, (int) from, (int) to, 0);
  }

  @Override
  public void add(double[] out, double a, double[] u, double b, double[] v, long from, long to) {
    for (int i = (int) from, end = (int) to; i < end; i++) {
      out[i] = a * u[i] + b * v[i];
    }
  }

  @Override
  public void addGroup(
      double[] out, double[] weights, List<double[]> vectors, int first, long from, long to) {
    double[] p = vectors.get(first);
    double[] q = vectors.get(first + 1);
    double[] r = vectors.get(first + 2);
    double[] s = vectors.get(first + 3);
    double a = weights[first];
    double b = weights[first + 1];
    double c = weights[first + 2];
    double d = weights[first + 3];
    for (int i = (int) from, end = (int) to; i < end; i++) {
      out[i] += (a * p[i] + b * q[i]) + (c * r[i] + d * s[i]);
    }
  }

  @Override
  public void map(
      Operation operation,
      double[] out,
      double a,
      double[] u,
      double[] v,
      double[] w,
      double[] z,
      long from,
      long to) {
    int first = (int) from;
    int end = (int) to;
    switch (operation) {
      case MULTIPLY -> multiply(out, u, v, first, end);
      case DIVIDE -> divide(out, u, v, first, end);
      case CLAMP -> clamp(out, u, v, w, first, end);
      case CAN_DESCEND -> canDescend(out, a, u, v, w, z, first, end);
      case L1_SLOPE -> l1Slope(out, u, v, w, first, end);
      case ORTHANT_LOWER -> orthant(out, 1, u, v, w, first, end);
      case ORTHANT_UPPER -> orthant(out, -1, u, v, w, first, end);
      default -> {
        for (int i = first; i < end; i++) {
          out[i] = operation.apply(a, u[i], v[i], w[i], z[i], i);
        }
      }
    }
  }

  // The operations of every iteration, without branches so that the JIT vectorizes them. Which
  // variables are on a bound is too random for a branch predictor.

  private static void multiply(double[] out, double[] u, double[] v, int from, int to) {
    for (int i = from; i < to; i++) {
      out[i] = u[i] * v[i];
    }
  }

  private static void divide(double[] out, double[] u, double[] v, int from, int to) {
    for (int i = from; i < to; i++) {
      out[i] = u[i] / max(v[i], 1 - abs(signum(u[i])));
    }
  }

  private static void clamp(
      double[] out, double[] x, double[] low, double[] high, int from, int to) {
    for (int i = from; i < to; i++) {
      out[i] = max(min(x[i], high[i]), low[i]);
    }
  }

  private static void canDescend(
      double[] out,
      double a,
      double[] slope,
      double[] x,
      double[] low,
      double[] high,
      int from,
      int to) {
    for (int i = from; i < to; i++) {
      double sign = signum(a * slope[i]);
      out[i] =
          max(signum(x[i] - low[i]) * signum(1 + sign), signum(high[i] - x[i]) * signum(1 - sign));
    }
  }

  private static void l1Slope(
      double[] out, double[] x, double[] slope, double[] weight, int from, int to) {
    for (int i = from; i < to; i++) {
      double sign = signum(x[i]);
      out[i] = sign * weight[i] + (1 - abs(sign)) * max(min(-slope[i], weight[i]), -weight[i]);
    }
  }

  /** The side is 1 for a lower bound, and -1 for an upper one. */
  private static void orthant(
      double[] out,
      double side,
      double[] bound,
      double[] slope,
      double[] weight,
      int from,
      int to) {
    for (int i = from; i < to; i++) {
      double limit = 1 - 1 / signum(weight[i] + side * slope[i]); // 0, or -∞ for no limit.
      out[i] = side * max(side * bound[i], limit) + 0.0; // The sum turns -0 into 0.
    }
  }

  @Override
  public double dot(double[] u, double[] v, long from, long to) {
    return RowUpdates.dot(u, v, (int) from, (int) to);
  }

  @Override
  public void dots(
      double[] p, double[] q, double[] a, double[] b, double[] sums, int at, long from, long to) {
    double pa = 0, pb = 0, qa = 0, qb = 0;
    int i = (int) from;
    int end = (int) to;
    for (; i < end - 1; i += 2) {
      pa += p[i] * a[i] + p[i + 1] * a[i + 1];
      pb += p[i] * b[i] + p[i + 1] * b[i + 1];
      qa += q[i] * a[i] + q[i + 1] * a[i + 1];
      qb += q[i] * b[i] + q[i + 1] * b[i + 1];
    }
    boolean odd = i < end;
    sums[at] += odd ? pa + p[i] * a[i] : pa;
    sums[at + 1] += odd ? pb + p[i] * b[i] : pb;
    sums[at + 2] += odd ? qa + q[i] * a[i] : qa;
    sums[at + 3] += odd ? qb + q[i] * b[i] : qb;
  }
}
