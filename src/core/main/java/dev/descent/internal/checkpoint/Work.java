package dev.descent.internal.checkpoint;

import dev.descent.internal.backend.Backend;
import dev.descent.internal.memory.Span;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/** All that a load will write, gathered before it writes anything. */
final class Work {
  private final List<Move> moves = new ArrayList<>();

  /** Fills in for what the files lack, once the weights are in place. */
  private final List<Consumer<Backend>> defaults = new ArrayList<>();

  private final List<SavedState> compact = new ArrayList<>();
  private boolean dropsAverage;

  void add(Move move) {
    moves.add(move);
  }

  /** Has a compact state's values checked, which neither of its two tensors shows alone. */
  void check(SavedState state) {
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
    Passes.verify(moves, compact);
  }

  void run(Backend backend) {
    Passes.run(moves, backend);
    defaults.forEach(action -> action.accept(backend));
    backend.synchronize();
  }
}
