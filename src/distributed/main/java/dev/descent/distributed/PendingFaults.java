package dev.descent.distributed;

import dev.descent.NonFiniteException;
import dev.descent.internal.Internals;
import dev.descent.internal.optimizer.Bindings;
import java.util.BitSet;
import java.util.List;

/** Faults that this worker's shard has met, held back until all workers can throw them. */
final class PendingFaults {
  /** Parameter i has bit i + 1. */
  private static final int SKIP_STREAK = 0;

  private final Bindings tensors;
  private final BitSet bits = new BitSet();

  PendingFaults(Bindings tensors) {
    this.tensors = tensors;
  }

  /** Runs a call of the local optimizer, which does its job before it throws a fault. */
  void absorb(Runnable call) {
    try {
      call.run();
    } catch (NonFiniteException e) {
      note(e);
    }
  }

  BitSet bits() {
    return bits;
  }

  /** Throws, on every worker, what any of them holds. Collective. */
  void share(RollCall rollCall, String call) {
    BitSet all = new BitSet();
    rollCall.ask(call, bits::toByteArray).forEach(message -> all.or(BitSet.valueOf(message)));
    raise(all);
  }

  /** Throws these faults, if there are any, and forgets them. */
  void raise(BitSet faults) {
    if (faults.isEmpty()) {
      return;
    }
    boolean streak = faults.get(SKIP_STREAK);
    List<String> names =
        faults.stream()
            .filter(bit -> bit != SKIP_STREAK)
            .mapToObj(bit -> tensors.get(bit - 1).name())
            .toList();
    bits.andNot(faults);
    NonFiniteException exception = Internals.nonFinite(names);
    if (streak && !names.isEmpty()) {
      exception.addSuppressed(Internals.nonFinite(List.of()));
    }
    throw exception;
  }

  private void note(NonFiniteException fault) {
    if (fault.parameters().isEmpty()) {
      bits.set(SKIP_STREAK);
    }
    fault.parameters().forEach(name -> bits.set(tensors.indexOf(name) + 1));
    for (Throwable other : fault.getSuppressed()) {
      if (other instanceof NonFiniteException more) {
        note(more);
      }
    }
  }
}
