package dev.descent.internal.solve;

import dev.descent.DType;
import java.util.List;

/**
 * The vectors of one solve, and the operations on them that a back end supplies. Only scalars leave
 * the device. Sums are taken in float64 and in a fixed order. An output may also be an input,
 * unless a method says otherwise.
 *
 * @param <V> a vector: {@code double[]} or a span of device memory
 */
public interface Space<V> extends AutoCloseable {
  /** Returns n, the number of elements in each vector. */
  long size();

  /** Returns F64 or F32. */
  DType type();

  /** Returns a vector of zeros that lasts as long as the solve. */
  V allocate();

  /** Returns an n x n matrix of zeros. */
  Matrix<V> matrix();

  /** Returns room for a symmetric n x n matrix and its factor. */
  Cholesky<V> cholesky();

  double get(V vector, long index);

  void set(V vector, long index, double value);

  void clear(V out);

  /** out = a u + b v. */
  void add(V out, double a, V u, double b, V v);

  /** out = Σ weights[k] vectors[k], in one sweep. {@code out} is not among the vectors. */
  void combine(V out, double[] weights, List<V> vectors);

  /** sums[2k] = vectors[k]·a and sums[2k + 1] = vectors[k]·b, in one sweep. */
  void dots(List<V> vectors, V a, V b, double[] sums);

  double dot(V u, V v);

  /** Returns the largest |u[i]|, or NaN if there is one. */
  double maxAbs(V u);

  /** out[i] = operation(a, u[i], v[i], w[i], z[i]). */
  void map(Operation operation, V out, double a, V u, V v, V w, V z);

  /** Frees the back end's scratch memory and threads. */
  @Override
  void close();

  default void map(Operation operation, V out, double a, V u) {
    map(operation, out, a, u, u, u, u);
  }

  default void map(Operation operation, V out, double a, V u, V v) {
    map(operation, out, a, u, v, v, v);
  }

  default void map(Operation operation, V out, double a, V u, V v, V w) {
    map(operation, out, a, u, v, w, w);
  }

  default void multiply(V out, V u, V v) {
    map(Operation.MULTIPLY, out, 0, u, v);
  }

  default void divide(V out, V u, V v) {
    map(Operation.DIVIDE, out, 0, u, v);
  }

  /** out[i] = |u[i]|, or {@code fallback} where that is zero. */
  default void magnitudes(V out, V u, double fallback) {
    map(Operation.MAGNITUDE, out, fallback, u);
  }

  /** out = a u. */
  default void scale(V out, double a, V u) {
    add(out, a, u, 0, u);
  }

  default void copy(V out, V u) {
    scale(out, 1, u);
  }

  default double norm(V u) {
    return norm(u, dot(u, u));
  }

  /** Returns the length of u from u·u, or its largest element if the square left the range. */
  default double norm(V u, double square) {
    return square >= Double.MIN_NORMAL && square <= Double.MAX_VALUE
        ? Math.sqrt(square)
        : maxAbs(u);
  }

  /** Returns the distance from 1 to the next number of the working type. */
  default double epsilon() {
    return type() == DType.F32 ? Math.ulp(1f) : Math.ulp(1.0);
  }

  /** Returns the value rounded to the working type. */
  default double round(double value) {
    return type() == DType.F32 ? (float) value : value;
  }
}
