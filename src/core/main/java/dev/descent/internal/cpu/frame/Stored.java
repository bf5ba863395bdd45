package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Floats;

/** A value in memory, in whatever format, that a step reads and may replace. */
interface Stored {
  /** The write of a new value, which waits until the guard has seen all of the element's values. */
  interface Write {
    void commit(Choice choice);
  }

  Floats value();

  /** Has the guard check any part of the stored form that {@link #value} could hide. */
  default void requireOld(Guard guard) {}

  /** Rounds a new value to the format, and has the guard check the result. */
  Write replace(Floats value, Guard guard);
}
