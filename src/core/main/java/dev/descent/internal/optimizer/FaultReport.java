package dev.descent.internal.optimizer;

import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.internal.plan.Control;
import dev.descent.internal.plan.Faults;
import dev.descent.internal.plan.Slot;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Turns an engine's faults into an exception or a logged warning. */
public final class FaultReport {
  private static final int MOST_NAMES = 8;

  private FaultReport() {}

  /** Returns null if the faults call for no exception. */
  static @Nullable RuntimeException of(Faults faults, List<Slot> slots) {
    List<RuntimeException> all = new ArrayList<>();
    for (int index : faults.badRows()) {
      Slot slot = slots.get(index);
      all.add(
          new IndexOutOfBoundsException(
              "Parameter '%s': a row index is outside 0 to %d. That step changed nothing"
                  .formatted(slot.name(), slot.shape().getFirst() - 1)));
    }
    if (!faults.nonFinite().isEmpty()) {
      all.add(nonFinite(faults.nonFinite().stream().map(i -> slots.get(i).name()).toList()));
    }
    if (faults.skipStreak()) {
      all.add(nonFinite(List.of()));
    }
    if (all.isEmpty()) {
      return null;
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
                + " steps in a row were skipped because their gradients were not finite;"
                + " report().nonFinite() names the parameters"
            : "A gradient, or the result of an update, is not finite in "
                + quote(names)
                + ". Those elements kept their weights and state; all others were updated",
        names);
  }

  static void logSkip(List<Integer> causes, List<Slot> slots) {
    List<String> names = causes.stream().map(i -> slots.get(i).name()).toList();
    System.getLogger(Optimizer.class.getName())
        .log(
            System.Logger.Level.WARNING,
            "Skipped a step, because a gradient is not finite {0}. Later skips are not logged;"
                + " report() shows them",
            names.isEmpty() ? "on another rank" : "in " + quote(names));
  }

  private static String quote(List<String> names) {
    String listed = names.stream().limit(MOST_NAMES).collect(Collectors.joining("', '", "'", "'"));
    int more = names.size() - MOST_NAMES;
    return more > 0 ? listed + " and " + more + " more parameters" : listed;
  }
}
