package dev.descent.internal.cpu.solve;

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
    for (int i = (int) from, end = (int) to; i < end; i++) {
      out[i] = operation.apply(a, u[i], v[i], w[i], z[i], i);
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
