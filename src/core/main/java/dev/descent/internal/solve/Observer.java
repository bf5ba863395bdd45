package dev.descent.internal.solve;

import dev.descent.solve.Outcome;

/** Sees each accepted point. */
@FunctionalInterface
public interface Observer<V> {
  /** Takes what the run would return if it stopped here, and returns false to stop it. */
  boolean proceed(Outcome soFar, V x);
}
