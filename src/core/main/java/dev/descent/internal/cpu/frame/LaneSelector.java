package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Ints;
import dev.descent.internal.cpu.trace.Mask;
import org.jspecify.annotations.Nullable;

/**
 * Selects, lane by lane, between an element's new and old value.
 *
 * @param kept the lanes that stay as they were, or null if all are updated
 */
record LaneSelector(@Nullable Mask kept) {
  Floats of(Floats next, Floats old) {
    return kept == null ? next : next.blend(old, kept);
  }

  Ints of(Ints next, Ints old) {
    return kept == null ? next : next.blend(old, kept);
  }
}
