package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Ints;
import dev.descent.internal.cpu.trace.Mask;
import org.jspecify.annotations.Nullable;

/**
 * Picks between an element's new and old contents.
 *
 * @param kept the lanes that stay as they were, or null if it is known that none does
 */
record Choice(@Nullable Mask kept) {
  Floats of(Floats next, Floats old) {
    return kept == null ? next : next.blend(old, kept);
  }

  Ints of(Ints next, Ints old) {
    return kept == null ? next : next.blend(old, kept);
  }
}
