package dev.descent.examples.finetune;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.descent.LoadOptions;
import dev.descent.LoadReport;
import dev.descent.SaveOptions;
import dev.descent.examples.training.Corpus;
import dev.descent.examples.training.Launcher;
import dev.descent.examples.training.ProcessContext;
import dev.descent.examples.training.Trainer;
import dev.descent.examples.training.TrainingLoop;
import dev.descent.pytorch.TorchOptimizer;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Files;
import java.util.List;
import java.util.Map;
import org.bytedeco.pytorch.global.torch.ScalarType;

/** Loads a pretrained model, trains it on a text, and saves it for transformers. */
public final class Main implements Launcher.Program {
  private static final int MAX_TEXT_MEBIBYTES = 256;
  private static final int DEFAULT_CONTEXT = 256;

  private final Options options;
  private final ModelFolder source;
  private final Corpus corpus;

  /** What a resumed run must share with the saved one, beside the loop's own options. */
  private final Map<String, Object> settings;

  private Main(Options options) throws IOException {
    this.options = options;
    source = new ModelFolder(options.model);
    checkOutputFolder();
    byte[] text = Corpus.read(options.text, MAX_TEXT_MEBIBYTES);
    int[] tokens = source.tokenize(decode(text));
    corpus = new Corpus(text, i -> tokens[i], tokens.length, context(tokens.length));
    settings =
        Map.of(
            "model", source.fingerprint(),
            "--context", corpus.context(),
            "--lora", options.lora == null ? "off" : options.lora);
  }

  /** Runs the example; {@code --help} lists the options. */
  public static void main(String[] args) {
    System.exit(run(System.out, System.err, args));
  }

  /** Returns the exit status. */
  static int run(PrintStream out, PrintStream err, String... args) {
    Options options = new Options();
    return Launcher.run(options, () -> new Main(options), out, err, args);
  }

  @Override
  public void train(ProcessContext process) throws IOException {
    Llama model = new Llama(source.config(), options.bf16 ? ScalarType.BFloat16 : ScalarType.Float);
    if (options.lora != null) {
      model.addAdapters(options.lora, options.seed);
    }
    try (Trainer trainer = new Trainer(model, options, process)) {
      loadPretrainedWeights(trainer.optimizer());
      Files.createDirectories(options.out);
      new TrainingLoop(trainer, corpus, options, process, settings).run();
      saveTrainedWeights(model, trainer);
    }
    if (process.rank() == 0) {
      source.writeTo(options.out, options.bf16 ? "bfloat16" : "float32");
    }
    process.print("The trained model is in %s", options.out);
  }

  private void loadPretrainedWeights(TorchOptimizer optimizer) throws IOException {
    LoadReport report =
        optimizer.loadWeights(
            options.model, LoadOptions.DEFAULT.withMissingAllowed(LoraLinear::isAdapter));
    // Older files also hold RoPE's frequencies, which follow from the configuration.
    List<String> unused =
        report.unused().stream().filter(name -> !name.endsWith(".inv_freq")).toList();
    if (!unused.isEmpty()) {
      throw new IOException(
          "The weights in %s do not fit its config.json: %d tensors are unexpected, such as %s"
              .formatted(options.model, unused.size(), unused.getFirst()));
    }
  }

  private void saveTrainedWeights(Llama model, Trainer trainer) {
    try (Trainer.AverageScope _ = trainer.useAverage()) {
      model.mergeAdapters();
    }
    SaveOptions save =
        SaveOptions.DEFAULT.withRename(name -> LoraLinear.isAdapter(name) ? null : name);
    trainer
        .optimizer()
        .saveWeights(options.out, trainer.keepsAverage() ? save.withAverage() : save);
  }

  private void checkOutputFolder() throws IOException {
    if (Files.exists(options.out) && Files.isSameFile(options.out, options.model)) {
      throw new IOException("--out is the model's own folder; choose another");
    }
    if (!TrainingLoop.isSaved(options.checkpoint()) && source.wouldOverwrite(options.out)) {
      throw new IOException(
          "--out %s already holds a model, and no checkpoint to resume; choose another folder"
              .formatted(options.out));
    }
  }

  private String decode(byte[] text) throws IOException {
    ByteBuffer bytes = ByteBuffer.wrap(text);
    try {
      String decoded = UTF_8.newDecoder().decode(bytes).toString();
      return decoded.startsWith("\uFEFF") ? decoded.substring(1) : decoded; // A byte order mark.
    } catch (CharacterCodingException e) {
      throw new IOException(options.text + " is not UTF-8, at byte " + bytes.position(), e);
    }
  }

  private int context(int tokenCount) {
    int limit = source.config().maxContext();
    if (options.context == null) {
      return Math.clamp(Corpus.longestContext(tokenCount), 1, Math.min(DEFAULT_CONTEXT, limit));
    }
    if (options.context > limit) {
      throw new IllegalArgumentException(
          "--context %d is over the model's limit of %d".formatted(options.context, limit));
    }
    return options.context;
  }
}
