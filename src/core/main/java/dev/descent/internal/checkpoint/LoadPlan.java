package dev.descent.internal.checkpoint;

import dev.descent.CheckpointException;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.memory.Span;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Everything that a load will write, collected before anything is written. */
final class LoadPlan {
  private final List<CopyOp> ops = new ArrayList<>();

  /** Initializes the buffers that the files lack. They run after the weights are loaded. */
  private final List<Consumer<Backend>> defaults = new ArrayList<>();

  private final List<SavedState> compact = new ArrayList<>();

  /** For the tensors that need another check than {@link ValueChecks#require}. */
  private final IdentityHashMap<TensorEntry, ValueChecks.Check> checks = new IdentityHashMap<>();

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
      check(state.scales(), ValueChecks::requireNonNegative);
    } else if (!isSigned) {
      check(state.values(), ValueChecks::requireNonNegative);
    }
    if (state.scales() != null && !state.isVersion1Compact()) {
      compact.add(state);
    }
  }

  /** Sets how {@link #verify} checks the values of the tensor that a range is part of. */
  void check(FileRange range, ValueChecks.Check check) {
    checks.put(range.entry(), check);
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
    LoadPasses.verify(ops, compact, checks);
  }

  /**
   * Writes everything.
   *
   * @throws UncheckedIOException if another program has written to a file since it was opened
   */
  void run(Backend backend, List<SafetensorsFile> files) {
    try {
      LoadPasses.run(ops, backend);
    } catch (BadCheckpointException | CheckpointException e) {
      throw modified(files.getFirst(), e);
    }
    defaults.forEach(action -> action.accept(backend));
    backend.synchronize();
    for (SafetensorsFile file : files) {
      if (file.wasModified()) {
        throw modified(file, null);
      }
    }
  }

  private static UncheckedIOException modified(SafetensorsFile file, @Nullable Throwable cause) {
    String message = "The checkpoint " + file.path() + " was modified while it loaded";
    return new UncheckedIOException(message, new IOException(message, cause));
  }
}
