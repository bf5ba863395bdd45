package dev.descent.internal.checkpoint;

import dev.descent.internal.backend.Backend;
import dev.descent.internal.memory.Span;
import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;

/** All that a load will write, gathered before it writes anything. */
final class Work {
  private final List<Move> moves = new ArrayList<>();

  /** Fills in for what the files lack, once the weights are in place. */
  private final List<Consumer<Backend>> defaults = new ArrayList<>();

  private final List<SavedState> compact = new ArrayList<>();
  private final Set<Entry> nonNegative = Collections.newSetFromMap(new IdentityHashMap<>());
  private boolean dropsAverage;

  void add(Move move) {
    moves.add(move);
  }

  /**
   * Notes what {@link #verify} must check in a state: no negative value where it cannot have one,
   * and no compact code that decodes to infinity.
   */
  void check(SavedState state, boolean isSigned) {
    if (state.scales() != null) {
      nonNegative.add(state.scales().entry());
    } else if (!isSigned) {
      nonNegative.add(state.values().entry());
    }
    if (state.scales() != null && !state.isVersion1Compact()) {
      compact.add(state);
    }
  }

  /** Zeros the memory of a master, so that its weight counts as it stands. */
  void clear(Span master) {
    defaults.add(backend -> backend.clear(master, 0));
  }

  void startAverage(Span weight, Span average) {
    defaults.add(backend -> backend.copy(weight, average, 0));
  }

  void dropAverage() {
    dropsAverage = true;
  }

  boolean dropsAverage() {
    return dropsAverage;
  }

  void verify() {
    Passes.verify(moves, compact, nonNegative);
  }

  void run(Backend backend) {
    Passes.run(moves, backend);
    defaults.forEach(action -> action.accept(backend));
    backend.synchronize();
  }
}
