package dev.descent.internal.checkpoint;

import dev.descent.internal.backend.Backend;
import dev.descent.internal.memory.Span;
import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;

/** Everything that a load will write, collected before anything is written. */
final class LoadPlan {
  private final List<CopyOp> ops = new ArrayList<>();

  /** Initializes the buffers that the files lack. They run after the weights are loaded. */
  private final List<Consumer<Backend>> defaults = new ArrayList<>();

  private final List<SavedState> compact = new ArrayList<>();
  private final Set<TensorEntry> nonNegative = Collections.newSetFromMap(new IdentityHashMap<>());
  private boolean dropsAverage;

  void add(CopyOp op) {
    ops.add(op);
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

  /** Zeroes a master's buffer, so that the master restarts from the weight. */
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
    LoadPasses.verify(ops, compact, nonNegative);
  }

  void run(Backend backend) {
    LoadPasses.run(ops, backend);
    defaults.forEach(action -> action.accept(backend));
    backend.synchronize();
  }
}
