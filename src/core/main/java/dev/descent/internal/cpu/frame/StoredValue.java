package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Floats;

/** A value in memory, in whatever format, that a step reads and may replace. */
interface StoredValue {
  /** A deferred store, which runs after the guard has checked all of the element's new values. */
  interface Write {
    void commit(LaneSelector selector);
  }

  Floats value();

  /** Has the guard check any part of the stored form that {@link #value} could hide. */
  default void requireOld(Guard guard) {}

  /** Rounds a new value to the format, and has the guard check the result. */
  Write replace(Floats value, Guard guard);
}
