package dev.descent.internal.optimizer;

import dev.descent.LoadReport;
import dev.descent.Parameter;
import dev.descent.internal.plan.Engine;
import dev.descent.internal.plan.StepPart;
import java.util.HashSet;
import java.util.Set;
import java.util.stream.IntStream;

/** Tracks a step from its first {@code partialStep} to the {@code step} that finishes it. */
final class PartialSteps {
  /** By name, since parameters may join or leave during the step. */
  private final Set<String> updated = new HashSet<>();

  private boolean open;

  /** Updates the parameters that have gradients, and unbinds those. */
  void runPart(Bindings bindings, Engine engine, long stream) {
    StepPart part = open ? StepPart.MIDDLE : StepPart.FIRST;
    int[] bound =
        IntStream.range(0, bindings.size())
            .filter(i -> bindings.get(i).gradient() != null)
            .toArray();
    open = true; // First, since an engine that fails may have updated some.
    for (int i : bound) {
      updated.add(bindings.get(i).name());
    }
    engine.step(part, stream);
    for (int i : bound) {
      engine.bind(i, null);
      bindings.set(i, bindings.withGradient(i, null, null));
    }
  }

  /** Runs a whole step, or the rest of one that has begun. */
  void finish(Engine engine, long stream) {
    engine.step(open ? StepPart.LAST : StepPart.WHOLE, stream);
    forget();
  }

  /** Forgets the step, which has been finished, or replaced by a checkpoint. */
  void forget() {
    open = false;
    updated.clear();
  }

  /** Throws if some parameters may be one step ahead of the others. */
  void checkFinished(String call) {
    if (open) {
      throw new IllegalStateException(
          ("%s cannot run in the middle of a step: partialStep or stepInBackward() has updated %d"
                  + " parameters. Make the call before backward, or after step(). If backward failed,"
                  + " load a checkpoint")
              .formatted(call, updated.size()));
    }
  }

  /** Throws if a load, which abandons the step, would leave one of its updates in place. */
  void checkUndoneBy(LoadReport load) {
    for (String name : load.missing()) {
      if (updated.contains(name)) {
        throw new IllegalStateException(
            ("This load cannot run in the middle of a step: partialStep or stepInBackward() has"
                    + " updated '%s', which it would not restore. Load a file that has that"
                    + " parameter, or call step() first")
                .formatted(name));
      }
    }
  }

  /** Throws if a parameter's gradient cannot be part of the step that has begun. */
  void checkGradient(Parameter parameter) {
    if (open && parameter.gradient() != null) {
      checkDense(parameter.name(), parameter.rows() != null);
      if (updated.contains(parameter.name())) {
        throw new IllegalStateException(
            ("Parameter '%s' has a second gradient in one step. partialStep and stepInBackward()"
                    + " cannot accumulate gradients; call step() after each backward pass")
                .formatted(parameter.name()));
      }
    }
  }

  /** A bad row index refuses a whole step, which is impossible once a part of it is applied. */
  static void checkDense(String name, boolean sparse) {
    if (sparse) {
      throw new IllegalStateException(
          "partialStep and stepInBackward() cannot take sparse gradients, which '%s' has"
              .formatted(name));
    }
  }
}
