package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Mask;
import dev.descent.internal.cpu.trace.Trace;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/**
 * Finds the lanes in which any of several values is NaN or infinite. NaN and infinity propagate, so
 * it tests only the last value of each chain.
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

  /** Forgets the values so far, which an earlier loop has checked. */
  void clear() {
    required.clear();
  }

  Mask nonFinite() {
    // 0 × x is 0 for a finite x and otherwise NaN, which then propagates.
    Floats probe = trace.constant(0f);
    for (Floats value : chainEnds()) {
      probe = probe.mul(value);
    }
    return probe.isNaN();
  }

  /**
   * A cheaper test: stops the loop if the values' sum is not finite, even if only that sum
   * overflows.
   */
  void stopUnlessSumIsFinite() {
    trace.stopUnlessFinite(chainEnds().stream().reduce(Floats::add).orElseThrow());
  }

  private List<Floats> chainEnds() {
    return required.stream()
        .filter(value -> required.stream().noneMatch(other -> other.impliesFinite(value)))
        .toList();
  }
}
