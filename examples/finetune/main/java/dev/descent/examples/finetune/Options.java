package dev.descent.examples.finetune;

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
    name = "examples/finetune/run",
    description = "Fine-tunes a Llama, SmolLM or Qwen2 model to predict the next token of a text.")
final class Options extends TrainingOptions {
  @Parameters(
      index = "0",
      paramLabel = "MODEL_FOLDER",
      description = "It has config.json, tokenizer.json, and the weights as safetensors.")
  Path model = Path.of("");

  @Parameters(index = "1", paramLabel = "TEXT", description = "A UTF-8 file of up to 256 MiB.")
  Path text = Path.of("");

  @Option(
      names = "--out",
      required = true,
      paramLabel = "FOLDER",
      description =
          "Gets the trained model, log.csv, and the checkpoint that a rerun resumes from.")
  Path out = Path.of("");

  @Option(
      names = "--lora",
      paramLabel = "RANK",
      description = "Trains only LoRA adapters of this rank, and merges them at the end.")
  @Nullable Integer lora;

  @Option(names = "--lr", description = "The peak learning rate. Default: 2e-5; with LoRA, 2e-4.")
  @Nullable Double rate;

  @Option(
      names = "--context",
      description = "Tokens in a row. Default: 256, or less if the model or the text needs it.")
  @Nullable Integer context;

  Options() {
    steps = 200;
    batch = 4;
    microBatch = 4;
    reportEvery = 20;
  }

  @Override
  public double learningRate() {
    return requireNonNullElse(rate, lora == null ? 2e-5 : 2e-4);
  }

  /** Its name does not end in .safetensors, since some programs load every such file of a model. */
  @Override
  public Path checkpoint() {
    return out.resolve("checkpoint");
  }

  @Override
  public Path log() {
    return out.resolve("log.csv");
  }

  @Override
  public void check() {
    super.check();
    requirePositive("--lora", lora);
    requirePositive("--context", context);
    require(Files.isDirectory(out) || !Files.exists(out), "--out " + out + " is not a folder");
  }
}
