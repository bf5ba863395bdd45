package dev.descent.examples.gpt;

import static java.util.Objects.requireNonNullElse;

import dev.descent.Schedule;
import dev.descent.Storage;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** The command line. */
@Command(
    name = "examples/gpt/run",
    description = "Trains a GPT to predict the next byte of a text.",
    sortOptions = false,
    abbreviateSynopsis = true,
    usageHelpWidth = 100)
final class Options {
  enum RuleName {
    ADAMW,
    MUON,
    ADAFACTOR,
    SCHEDULE_FREE
  }

  enum Preset {
    TINY,
    GPT2
  }

  @Parameters(paramLabel = "TEXT", description = "A file of up to 1 GiB.")
  Path text = Path.of("");

  @Option(
      names = "--checkpoint",
      paramLabel = "PATH",
      description = "Saved with each progress line, and resumed from. With workers, a folder.")
  @Nullable Path checkpoint;

  @Option(
      names = "--workers",
      description = "Shards over so many processes on this host. torchrun needs no option.")
  @Nullable Integer workers;

  @Option(
      names = "--size",
      description = "tiny (the default; 120K parameters), or gpt2 (GPT-2 small; 124M).")
  Preset preset = Preset.TINY;

  @Option(names = "--context", description = "Tokens in a row. tiny: 64; gpt2: 1024.")
  @Nullable Integer context;

  @Option(names = "--width", description = "tiny: 64; gpt2: 768.")
  @Nullable Integer width;

  @Option(names = "--layers", description = "tiny: 2; gpt2: 12.")
  @Nullable Integer layers;

  @Option(names = "--heads", description = "tiny: 4; gpt2: 12.")
  @Nullable Integer heads;

  @Option(names = "--rule", description = "adamw (the default), muon, adafactor or schedule_free.")
  RuleName rule = RuleName.ADAMW;

  @Option(names = "--lr", description = "The peak learning rate. tiny: 3e-3; gpt2: 6e-4.")
  @Nullable Double rate;

  @Option(names = "--steps", description = "A tenth of them is warm-up. Default: 1000.")
  int steps = 1000;

  @Option(names = "--batch", description = "Rows in a step, over all workers. Default: 20.")
  int batch = 20;

  @Option(names = "--micro-batch", description = "Rows in a forward pass. Default: 8.")
  int microBatch = 8;

  @Option(names = "--bf16", description = "bf16 weights and activations, with fp32 gradients.")
  boolean bf16;

  @Option(names = "--storage", description = "The optimizer's state: full, bf16 or compact.")
  Storage storage = Storage.FULL;

  @Option(names = "--seed", description = "For the first weights, the batches and rounding.")
  int seed;

  @Option(
      names = "--threads",
      description = "CPU threads. Default: PyTorch's choice, or a worker's share.")
  @Nullable Integer threads;

  @Option(names = "--report-every", description = "Steps between progress lines. Default: 50.")
  int reportEvery = 50;

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      description = "Shows this help.")
  boolean help;

  Gpt.Size size() {
    Gpt.Size base =
        switch (preset) {
          case TINY -> new Gpt.Size(256, 64, 64, 2, 4);
          case GPT2 -> new Gpt.Size(50_257, 1024, 768, 12, 12);
        };
    return new Gpt.Size(
        base.vocabulary(),
        requireNonNullElse(context, base.context()),
        requireNonNullElse(width, base.width()),
        requireNonNullElse(layers, base.layers()),
        requireNonNullElse(heads, base.heads()));
  }

  double learningRate() {
    return requireNonNullElse(rate, preset == Preset.TINY ? 3e-3 : 6e-4);
  }

  /** Returns the settings that a resumed run must share with the saved one. */
  Map<String, Object> fixedForTheRun() {
    return Map.of(
        "model", size(),
        "--rule", rule,
        "--lr", learningRate(),
        "--steps", steps,
        "--batch", batch,
        "--bf16", bf16,
        "--storage", storage,
        "--seed", seed);
  }

  private void checkValues() {
    Gpt.Size size = size();
    requirePositive("--context", size.context());
    requirePositive("--width", size.width());
    requirePositive("--layers", size.layers());
    requirePositive("--heads", size.heads());
    requirePositive("--lr", learningRate());
    requirePositive("--steps", steps);
    requirePositive("--batch", batch);
    requirePositive("--micro-batch", microBatch);
    requirePositive("--threads", requireNonNullElse(threads, 1));
    requirePositive("--workers", requireNonNullElse(workers, 1));
    requirePositive("--report-every", reportEvery);
    require(steps <= Schedule.MAX_STEPS, "--steps must be at most " + Schedule.MAX_STEPS);
    require(
        size.width() % size.heads() == 0,
        "--width %d is not a multiple of --heads %d".formatted(size.width(), size.heads()));
    require(
        checkpoint == null || Files.isWritable(checkpoint.toAbsolutePath().resolveSibling(".")),
        "The folder of " + checkpoint + " is missing or read-only");
  }

  /**
   * Throws an {@link IllegalArgumentException} that names an option with a wrong value.
   *
   * @param workerCount 0 for a run that is not sharded
   */
  void check(int workerCount) {
    checkValues();
    require(
        batch >= workerCount,
        "--batch %d has fewer rows than the %d workers".formatted(batch, workerCount));
    if (checkpoint != null && workerCount == 0) {
      require(!Files.isDirectory(checkpoint), checkpoint + " is a folder, which needs --workers");
    } else if (checkpoint != null) {
      require(
          !Files.isRegularFile(checkpoint), checkpoint + " is a file, and workers save a folder");
    }
  }

  private static void requirePositive(String option, Number value) {
    require(value.doubleValue() > 0, option + " is " + value + "; it must be positive");
  }

  private static void require(boolean condition, String message) {
    if (!condition) {
      throw new IllegalArgumentException(message);
    }
  }
}
