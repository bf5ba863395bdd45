package dev.descent.internal.cpu.solve;

import dev.descent.internal.solve.Operation;
import java.util.List;

/**
 * The inner loops for one kind of memory, each over the elements from {@code from} up to {@code
 * to}. Java has no templates, and a loop that has seen two kinds of memory runs at a third of its
 * speed, so each kind has its own.
 */
interface Loops<V> {
  /** How many vectors a sweep reads at once, which keeps that many streams from memory going. */
  int GROUP = 4;

  V vector(long size);

  /** Returns the rows of a new square matrix. */
  List<V> rows(long size);

  /** Returns a new square matrix in one piece. */
  V square(long size);

  /** Runs work that uses the sums and dot products below, while the memory cannot be freed. */
  default void guard(Runnable work) {
    work.run();
  }

  double get(V u, long index);

  /** Fills {@code out} with the elements from {@code from} on. */
  void read(V u, long from, double[] out);

  void set(V out, long index, double value);

  void clear(V out, long from, long to);

  /** out = a u + b v. */
  void add(V out, double a, V u, double b, V v, long from, long to);

  /** out += Σ weights[k] vectors[k], for the {@link #GROUP} vectors from {@code first} on. */
  void addGroup(V out, double[] weights, List<V> vectors, int first, long from, long to);

  /** out[i] = operation(a, u[i], v[i], w[i], z[i]). */
  void map(Operation operation, V out, double a, V u, V v, V w, V z, long from, long to);

  double dot(V u, V v, long from, long to);

  /** Adds p·a, p·b, q·a and q·b to the four sums from {@code at} on. */
  void dots(V p, V q, V a, V b, double[] sums, int at, long from, long to);

  /** out = Σ weights[k] vectors[k]. */
  default void combine(V out, double[] weights, List<V> vectors, long from, long to) {
    clear(out, from, to);
    int k = 0;
    for (; k + GROUP <= vectors.size(); k += GROUP) {
      addGroup(out, weights, vectors, k, from, to);
    }
    for (; k < vectors.size(); k++) {
      add(out, 1, out, weights[k], vectors.get(k), from, to);
    }
  }
}
