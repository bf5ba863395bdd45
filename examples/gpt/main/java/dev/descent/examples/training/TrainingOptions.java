package dev.descent.examples.training;

import static java.util.Objects.requireNonNullElse;

import dev.descent.Schedule;
import dev.descent.Storage;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** The options of the loop. A program extends it with its own, and sets the defaults. */
@Command(sortOptions = false, abbreviateSynopsis = true, usageHelpWidth = 100)
public abstract class TrainingOptions {
  enum RuleName {
    ADAMW,
    MUON,
    ADAFACTOR,
    SCHEDULE_FREE
  }

  @Option(names = "--steps", description = "A tenth of them is warm-up. Default: ${DEFAULT-VALUE}.")
  public int steps;

  @Option(
      names = "--batch",
      description = "Rows in a step, over all workers. Default: ${DEFAULT-VALUE}.")
  public int batch;

  @Option(
      names = "--micro-batch",
      description = "Rows in a forward pass. Default: ${DEFAULT-VALUE}.")
  public int microBatch;

  @Option(names = "--rule", description = "adamw (the default), muon, adafactor or schedule_free.")
  RuleName rule = RuleName.ADAMW;

  @Option(names = "--bf16", description = "bf16 weights and activations.")
  public boolean bf16;

  @Option(names = "--storage", description = "The optimizer's state: full, bf16 or compact.")
  Storage storage = Storage.FULL;

  @Option(
      names = "--workers",
      description = "Shards over so many processes on this host. torchrun needs no option.")
  @Nullable Integer workers;

  @Option(
      names = "--shard-gradients",
      description = "With workers: frees each gradient once it is sent to its owner (ZeRO-2).")
  boolean shardGradients;

  @Option(
      names = "--step-in-backward",
      description =
          "Without workers: updates each weight and frees its gradient during the backward pass."
              + " It turns clipping off, and needs a batch of one micro-batch.")
  boolean stepInBackward;

  @Option(names = "--seed", description = "For new weights, the batches and rounding.")
  public int seed;

  @Option(
      names = "--threads",
      description = "CPU threads. Default: PyTorch's choice, or a worker's share.")
  @Nullable Integer threads;

  @Option(
      names = "--report-every",
      description = "Steps between progress lines. Default: ${DEFAULT-VALUE}.")
  public int reportEvery;

  @Option(names = "--save-every", description = "Steps between saves. Default: --report-every.")
  @Nullable Integer saveEvery;

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      description = "Shows this help.")
  boolean help;

  /** Returns the peak learning rate. */
  public abstract double learningRate();

  /** Returns where to save and resume from, if anywhere. It is a folder when there are workers. */
  public abstract @Nullable Path checkpoint();

  /** Returns the CSV file that gets a row for each progress line, if any. */
  public abstract @Nullable Path log();

  /** Throws an {@link IllegalArgumentException} that names an option with a wrong value. */
  public void check() {
    requirePositive("--lr", learningRate());
    requirePositive("--steps", steps);
    requirePositive("--batch", batch);
    requirePositive("--micro-batch", microBatch);
    requirePositive("--threads", threads);
    requirePositive("--workers", workers);
    requirePositive("--report-every", reportEvery);
    requirePositive("--save-every", saveEvery);
    require(
        !stepInBackward || batch <= microBatch,
        "--step-in-backward cannot accumulate gradients; set --micro-batch to --batch, " + batch);
    require(steps <= Schedule.MAX_STEPS, "--steps must be at most " + Schedule.MAX_STEPS);
  }

  /**
   * As {@link #check}, for the options that must suit the number of workers.
   *
   * @param count 0 for a run that is not sharded
   */
  public final void checkWorkers(int count) {
    require(
        batch >= count, "--batch %d has fewer rows than the %d workers".formatted(batch, count));
    require(!shardGradients || count > 0, "--shard-gradients needs --workers");
    require(
        !stepInBackward || count == 0,
        "--step-in-backward is for one process; with workers, use --shard-gradients");
    Path checkpoint = checkpoint();
    if (checkpoint != null && count == 0) {
      require(!Files.isDirectory(checkpoint), checkpoint + " is a folder, which needs --workers");
    } else if (checkpoint != null) {
      require(
          !Files.isRegularFile(checkpoint), checkpoint + " is a file, and workers save a folder");
    }
  }

  int saveEvery() {
    return requireNonNullElse(saveEvery, reportEvery);
  }

  /** Returns the settings that a resumed run must share with the saved one. */
  Map<String, Object> fixedForTheRun() {
    Map<String, Object> fixed =
        new TreeMap<>(
            Map.of(
                "--rule", rule,
                "--lr", learningRate(),
                "--steps", steps,
                "--batch", batch,
                "--bf16", bf16,
                "--storage", storage,
                "--seed", seed));
    if (stepInBackward) { // It changes the result, since nothing is clipped.
      fixed.put("--step-in-backward", "on");
    }
    return fixed;
  }

  /** Refuses a value that is not above 0. Null stands for an option that was left out. */
  protected static void requirePositive(String option, @Nullable Number value) {
    require(
        value == null || value.doubleValue() > 0,
        option + " is " + value + "; it must be positive");
  }

  /** Throws an {@link IllegalArgumentException} unless a condition holds. */
  protected static void require(boolean condition, String message) {
    if (!condition) {
      throw new IllegalArgumentException(message);
    }
  }
}
