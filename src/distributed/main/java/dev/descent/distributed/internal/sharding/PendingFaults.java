package dev.descent.distributed.internal.sharding;

import dev.descent.NonFiniteException;
import dev.descent.distributed.internal.transport.ControlChannel;
import dev.descent.internal.optimizer.FaultReport;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/** Faults that this worker's shard has met, held back until all workers can throw them. */
public final class PendingFaults {
  /** Stands for too many skips in a row. No parameter has this name. */
  private static final String SKIP_STREAK = "";

  private final Set<String> names = new LinkedHashSet<>();

  /** Runs a call of the local optimizer, which does its job before it throws a fault. */
  public void absorb(Runnable call) {
    try {
      call.run();
    } catch (NonFiniteException e) {
      note(e);
    }
  }

  /** Throws, on every worker, what any of them holds. Collective. */
  public void share(ControlChannel control, String call) {
    share(control, call, () -> {});
  }

  /** As {@link #share(ControlChannel, String)}, in one exchange with a part that may add some. */
  public void share(ControlChannel control, String call, Runnable part) {
    raise(
        control.union(
            call,
            () -> {
              part.run();
              return names();
            }));
  }

  /** Throws what this worker holds. */
  public void raiseOwn() {
    raise(names());
  }

  Set<String> names() {
    return new LinkedHashSet<>(names);
  }

  /** Throws these faults, if there are any, and forgets them. */
  void raise(Set<String> faults) {
    if (faults.isEmpty()) {
      return;
    }
    names.removeAll(faults);
    List<String> parameters = faults.stream().filter(name -> !name.equals(SKIP_STREAK)).toList();
    NonFiniteException exception = FaultReport.nonFinite(parameters);
    if (faults.contains(SKIP_STREAK) && !parameters.isEmpty()) {
      exception.addSuppressed(FaultReport.nonFinite(List.of()));
    }
    throw exception;
  }

  private void note(NonFiniteException fault) {
    names.addAll(fault.parameters().isEmpty() ? List.of(SKIP_STREAK) : fault.parameters());
    for (Throwable other : fault.getSuppressed()) {
      if (other instanceof NonFiniteException more) {
        note(more);
      }
    }
  }
}
