package dev.descent.examples.gpt;

import static java.util.Objects.requireNonNullElse;

import dev.descent.examples.training.TrainingOptions;
import java.nio.file.Files;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** The command line. */
@Command(
    name = "examples/gpt/run",
    description = "Trains a GPT to predict the next byte of a text.")
final class Options extends TrainingOptions {
  enum Preset {
    TINY,
    GPT2
  }

  @Parameters(paramLabel = "TEXT", description = "A file of up to 1 GiB.")
  Path text = Path.of("");

  @Option(
      names = "--checkpoint",
      paramLabel = "PATH",
      description = "Saved to, and resumed from. With workers, a folder.")
  @Nullable Path checkpoint;

  @Option(names = "--log", paramLabel = "FILE", description = "The progress lines, as CSV.")
  @Nullable Path log;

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

  @Option(names = "--lr", description = "The peak learning rate. tiny: 3e-3; gpt2: 6e-4.")
  @Nullable Double rate;

  Options() {
    steps = 1000;
    batch = 20;
    microBatch = 8;
    reportEvery = 50;
  }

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

  @Override
  public double learningRate() {
    return requireNonNullElse(rate, preset == Preset.TINY ? 3e-3 : 6e-4);
  }

  @Override
  public @Nullable Path checkpoint() {
    return checkpoint;
  }

  @Override
  public @Nullable Path log() {
    return log;
  }

  /** Makes relative paths start from a folder. */
  void resolvePaths(Path folder) {
    text = folder.resolve(text);
    checkpoint = checkpoint == null ? null : folder.resolve(checkpoint);
    log = log == null ? null : folder.resolve(log);
  }

  @Override
  public void check() {
    super.check();
    requirePositive("--context", context);
    requirePositive("--width", width);
    requirePositive("--layers", layers);
    requirePositive("--heads", heads);
    Gpt.Size size = size();
    require(
        size.width() % size.heads() == 0,
        "--width %d is not a multiple of --heads %d".formatted(size.width(), size.heads()));
    require(
        checkpoint == null || Files.isWritable(checkpoint.toAbsolutePath().resolveSibling(".")),
        "The folder of " + checkpoint + " is missing or read-only");
  }
}
