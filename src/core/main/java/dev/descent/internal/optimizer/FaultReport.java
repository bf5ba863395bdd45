package dev.descent.internal.optimizer;

import dev.descent.NonFiniteException;
import dev.descent.internal.plan.Control;
import dev.descent.internal.plan.Faults;
import dev.descent.internal.plan.Slot;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;

/** Words an engine's faults as an exception. */
public final class FaultReport {
  private static final int MOST_NAMES = 8;

  private FaultReport() {}

  static RuntimeException of(Faults faults, List<Slot> slots) {
    List<RuntimeException> all = new ArrayList<>();
    for (int index : faults.badRows()) {
      Slot slot = slots.get(index);
      all.add(
          new IndexOutOfBoundsException(
              "Parameter '%s': a row index is outside 0 to %d. That step changed nothing"
                  .formatted(slot.name(), slot.shape().getFirst() - 1)));
    }
    if (!faults.unusable().isEmpty()) {
      all.add(nonFinite(faults.unusable().stream().map(i -> slots.get(i).name()).toList()));
    }
    if (faults.skipStreak()) {
      all.add(nonFinite(List.of()));
    }
    RuntimeException first = all.removeFirst();
    all.forEach(first::addSuppressed);
    return first;
  }

  /** Without names, the fault is a streak of skipped steps. */
  public static NonFiniteException nonFinite(List<String> names) {
    return new NonFiniteException(
        names.isEmpty()
            ? Control.MAX_SKIP_STREAK
                + " steps in a row were skipped because their gradients were not finite"
            : "A gradient, or the result of an update, is not finite in "
                + quote(names)
                + ". Those elements kept their weights and state; all others were updated",
        names);
  }

  private static String quote(List<String> names) {
    String listed = names.stream().limit(MOST_NAMES).collect(Collectors.joining("', '", "'", "'"));
    int more = names.size() - MOST_NAMES;
    return more > 0 ? listed + " and " + more + " more parameters" : listed;
  }
}
