package dev.descent.internal.optimizer;

import dev.descent.CheckpointException;
import dev.descent.Optimizer;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.checkpoint.Loader;
import dev.descent.internal.checkpoint.SavedCounters;
import java.nio.file.Path;
import java.util.stream.IntStream;

/**
 * Gives an optimizer a saved run's counters and settings, as {@link NewRun} gives it fresh ones.
 */
final class ResumedRun {
  private final MutableSettings settings;
  private final ParameterTable table;
  private final DeviceCounters counters;
  private final Path file;
  private final ResumedSettings resumed;

  /** Throws if the saved settings do not fit, and changes nothing. */
  ResumedRun(
      MutableSettings settings,
      ParameterTable table,
      DeviceCounters counters,
      Loader loader,
      Path file) {
    this.settings = settings;
    this.table = table;
    this.counters = counters;
    this.file = file;
    try {
      resumed = new ResumedSettings(settings, loader.settings(), loader.savedGroups());
      for (int group = 0; group < settings.groups(); group++) {
        table.checkSparse(group, resumed.rules().get(group));
      }
    } catch (IllegalArgumentException e) {
      throw new CheckpointException(
          "Cannot load " + file + ": its settings do not fit. " + e.getMessage());
    }
  }

  boolean needsNewEngine() {
    return IntStream.range(0, settings.groups())
        .anyMatch(group -> settings.needsNewEngine(group, resumed.rules().get(group)));
  }

  void start(Optimizer optimizer, Backend backend, SavedCounters saved) {
    counters.restore(saved.progress());
    table.counters().clear(backend);
    table.counters().setStepCounts(0, saved.steps().stream().mapToLong(Long::longValue).toArray());
    optimizer.setGradientScale(resumed.gradientScale());
    for (int group = 0; group < settings.groups(); group++) {
      optimizer.setRule(group, resumed.rules().get(group));
    }
    optimizer.publishLearningRates(0); // A CUDA graph's replay would not send them.
    backend.synchronize();
    resumed.logDifferences(file);
  }
}
