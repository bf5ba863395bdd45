package dev.descent.internal.solve;

/** Sees each accepted point. */
@FunctionalInterface
public interface Observer<V> {
  /** Returns false to end the run. */
  boolean proceed(Progress progress, V x);
}
