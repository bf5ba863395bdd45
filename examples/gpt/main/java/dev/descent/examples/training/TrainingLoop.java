package dev.descent.examples.training;

import dev.descent.StepReport;
import dev.descent.distributed.ShardedOptimizer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import org.bytedeco.javacpp.PointerScope;
import org.jspecify.annotations.Nullable;

/** The run: it resumes from the checkpoint, trains, reports its progress and saves. */
public final class TrainingLoop {
  private static final int HELD_OUT_BATCHES = 4;

  private final Trainer trainer;
  private final Corpus corpus;
  private final TrainingOptions options;
  private final ProcessContext process;

  /** The checkpoint's metadata, by which a file from another run is refused. */
  private final Map<String, String> settings = new TreeMap<>();

  /** Sums over the iterations since the previous report. */
  private record Totals(int steps, double loss, double nanos, double optimizerNanos) {
    static final Totals NONE = new Totals(0, 0, 0, 0);
  }

  /**
   * Prepares a run.
   *
   * @param modelSettings what identifies the model, which a resumed run must not change
   */
  public TrainingLoop(
      Trainer trainer,
      Corpus corpus,
      TrainingOptions options,
      ProcessContext process,
      Map<String, ?> modelSettings) {
    this.trainer = trainer;
    this.corpus = corpus;
    this.options = options;
    this.process = process;
    Map<String, Object> fixed = options.fixedForTheRun();
    fixed.putAll(modelSettings);
    fixed.put("text", corpus.fingerprint());
    fixed.forEach((name, value) -> settings.put(name, value.toString()));
  }

  /** Tells whether a run has completed a save at this path. */
  public static boolean isSaved(Path checkpoint) {
    return Files.isRegularFile(checkpoint) || ShardedOptimizer.hasCheckpoint(checkpoint);
  }

  /** Takes the steps that remain. */
  public void run() throws IOException {
    Path checkpoint = options.checkpoint();
    int done = checkpoint != null && isSaved(checkpoint) ? resume(checkpoint) : 0;
    CsvLog log = openLog(done);
    if (done == 0) {
      process.print("Before training: held-out loss %.4f", heldOutLoss());
    }
    Totals totals = Totals.NONE;
    while (done < options.steps) {
      totals = train(done, totals);
      done++;
      if (isDue(done, options.reportEvery)) {
        report(done, totals, log);
        totals = Totals.NONE;
      }
      if (checkpoint != null && isDue(done, options.saveEvery())) {
        trainer.optimizer().save(checkpoint, settings); // Atomic: a kill leaves the last one whole.
      }
    }
    process.print("The optimizer holds %,d bytes", trainer.optimizer().stateBytes());
  }

  private boolean isDue(int done, int interval) {
    return done % interval == 0 || done == options.steps;
  }

  /** Loads the weights and the optimizer's state, and returns the number of batches done. */
  private int resume(Path checkpoint) {
    Map<String, String> saved = trainer.optimizer().load(checkpoint);
    Set<String> names = new TreeSet<>(settings.keySet());
    saved.keySet().stream().filter(name -> name.startsWith("--")).forEach(names::add);
    for (String name : names) {
      String before = saved.getOrDefault(name, "off");
      String now = settings.getOrDefault(name, "off");
      if (!before.equals(now)) {
        throw new IllegalArgumentException(
            "%s is from another run: its %s is %s, not %s"
                .formatted(checkpoint, name, before, now));
      }
    }
    int done = (int) trainer.optimizer().report().attemptedSteps();
    process.print("Resuming after step %d", done);
    return done;
  }

  private @Nullable CsvLog openLog(int done) throws IOException {
    Path file = options.log();
    return file == null || process.rank() != 0 ? null : new CsvLog(file, done);
  }

  private Totals train(int step, Totals totals) {
    long start = System.nanoTime();
    try (PointerScope _ = new PointerScope()) {
      var iteration = trainer.train(corpus.trainingBatch(options.batch, options.seed, step));
      return new Totals(
          totals.steps() + 1,
          totals.loss() + iteration.loss(),
          totals.nanos() + (double) (System.nanoTime() - start),
          totals.optimizerNanos() + (double) iteration.optimizerNanos());
    }
  }

  private void report(int done, Totals totals, @Nullable CsvLog log) throws IOException {
    StepReport latest = trainer.optimizer().report();
    Progress progress =
        new Progress(
            done,
            process.sum(totals.loss()) / totals.steps(),
            heldOutLoss(),
            latest.learningRate(),
            latest.gradientNorm(),
            1e9 * totals.steps() * options.batch * corpus.context() / totals.nanos(),
            totals.optimizerNanos() / totals.nanos());
    if (log != null) {
      log.append(progress);
    }
    process.print("%s", progress.line());
  }

  private double heldOutLoss() {
    try (PointerScope _ = new PointerScope()) {
      return trainer.evaluate(corpus.heldOutBatch(HELD_OUT_BATCHES * options.batch));
    }
  }
}
