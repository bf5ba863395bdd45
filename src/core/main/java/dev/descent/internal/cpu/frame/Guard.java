package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Mask;
import dev.descent.internal.cpu.trace.Trace;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/**
 * Finds the lanes in which any of several values is not finite, at one operation for each value
 * that no other vouches for.
 */
final class Guard {
  private final Trace trace;
  private final Set<Floats> required = new LinkedHashSet<>();

  Guard(Trace trace) {
    this.trace = trace;
  }

  void require(Floats value) {
    required.add(value);
  }

  /** Drops what has been required so far, for an earlier loop has checked it. */
  void clear() {
    required.clear();
  }

  Mask unusable() {
    // Zero times a finite number stays zero. Times anything else it is NaN for good.
    Floats probe = trace.constant(0f);
    for (Floats value : unvouched()) {
      probe = probe.mul(value);
    }
    return probe.isNaN();
  }

  /** A cheaper test, of the values' sum. It also stops the loop if only that sum overflows. */
  void stopIfInDoubt() {
    trace.stopUnlessFinite(unvouched().stream().reduce(Floats::add).orElseThrow());
  }

  private List<Floats> unvouched() {
    return required.stream()
        .filter(value -> required.stream().noneMatch(other -> other.vouchesFor(value)))
        .toList();
  }
}
