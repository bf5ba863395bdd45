package dev.descent.internal.optimizer;

import dev.descent.Optimizer;
import dev.descent.Rule;
import dev.descent.Stages;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.memory.Span;
import dev.descent.internal.optimizer.ParameterCounters.Counter;
import dev.descent.internal.plan.RunCounters;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.plan.StateCodec;
import dev.descent.internal.plan.StateSpec;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** Returns an optimizer to how it was built, apart from its weights and their masters. */
final class NewRun {
  private final MutableSettings settings;
  private final ParameterTable table;
  private final DeviceCounters counters;
  private final boolean stateWasWritable;
  private final long[] stepCounts;

  /** Settings that were changed before any step are meant for the new run, and stay. */
  private final boolean resetsSettings;

  /**
   * Reads the counters, and changes nothing.
   *
   * @param stateWasWritable whether anything but a step may have written the state
   */
  NewRun(
      MutableSettings settings,
      ParameterTable table,
      DeviceCounters counters,
      boolean stateWasWritable) {
    this.settings = settings;
    this.table = table;
    this.counters = counters;
    this.stateWasWritable = stateWasWritable;
    stepCounts = table.counters().read(Counter.STEPS);
    RunCounters progress = counters.progress();
    resetsSettings =
        progress.steps() + progress.skippedSteps() > 0
            || Arrays.stream(stepCounts).anyMatch(count -> count > 0);
  }

  boolean needsNewEngine() {
    return resetsSettings
        && IntStream.range(0, settings.groups())
            .anyMatch(group -> settings.needsNewEngine(group, builtRule(group)));
  }

  void start(Optimizer optimizer, Backend backend) {
    Stages stages = settings.built().stages();
    if (resetsSettings) {
      optimizer.setGradientScale(stages.gradientScale());
      for (int group = 0; group < settings.groups(); group++) {
        optimizer.setRule(group, builtRule(group));
      }
    }
    List<Slot> slots = table.slots();
    for (int i = 0; i < slots.size(); i++) {
      // Clearing state that nothing has written would take longer than loading the weights.
      if (stateWasWritable || stepCounts[i] > 0 || !table.bindings().get(i).state().isEmpty()) {
        reset(slots.get(i), backend);
      }
    }
    table.counters().clear(backend);
    counters.reset(stages);
    optimizer.publishLearningRates(0); // A CUDA graph's replay would not send them.
    backend.synchronize();
  }

  private Rule builtRule(int group) {
    return settings.built().groups().get(group).rule();
  }

  private void reset(Slot slot, Backend backend) {
    Span master = slot.extra();
    for (Span buffer : slot.buffers().values()) {
      if (!buffer.equals(master)) {
        backend.clear(buffer, 0);
      }
    }
    for (StateSpec state : settings.spec(slot.group()).states()) {
      if (state.initial() != 0 && state.isKeptFor(slot.shape())) {
        StateCodec.fill(backend::upload, slot, state, (float) state.initial());
      }
    }
  }
}
