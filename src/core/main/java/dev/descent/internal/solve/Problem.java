package dev.descent.internal.solve;

/** The user's functions, on the vectors of a {@link Space}. */
public interface Problem<V> {
  /** Returns f(x) and fills the gradient, which holds zeros. */
  double evaluate(V x, V gradient);

  /** Returns whether the user gave second derivatives, in the form that the method takes. */
  boolean hasSecondDerivatives();

  /** Fills the n x n matrix, which holds zeros. */
  void hessian(V x, V rowMajor);

  /** Fills {@code product}, which holds zeros, with the Hessian at x times {@code vector}. */
  void hessianProduct(V x, V vector, V product);

  /** Returns whether the gradient comes from differences of the value. */
  default boolean hasNumericGradient() {
    return false;
  }

  /** Returns a copy of a vector on the host. */
  double[] toArray(V x);

  /** Fills a vector from the host. */
  void fromArray(double[] values, V out);
}
