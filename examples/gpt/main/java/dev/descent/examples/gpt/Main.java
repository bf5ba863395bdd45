package dev.descent.examples.gpt;

import dev.descent.CheckpointException;
import dev.descent.NonFiniteException;
import dev.descent.pytorch.TorchOptimizer;
import java.io.IOException;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.openblas.global.openblas;
import org.bytedeco.pytorch.Device;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch;
import picocli.CommandLine;
import picocli.CommandLine.ParameterException;

/** The run: it resumes from the checkpoint, trains, prints its progress and saves. */
public final class Main {
  private static final int HELD_OUT_BATCHES = 4;

  private final Options options;
  private final PrintStream out;
  private final Corpus corpus;

  /** The checkpoint's metadata, by which a file from another run is refused. */
  private final Map<String, String> settings = new TreeMap<>();

  private Main(Options options, PrintStream out) throws IOException {
    options.check();
    this.options = options;
    this.out = out;
    corpus = new Corpus(options.text, options.size().context());
    options.fixedForTheRun().forEach((name, value) -> settings.put(name, value.toString()));
    settings.put("text", corpus.fingerprint());
  }

  /** Runs the example; {@code --help} lists the options. */
  public static void main(String[] args) {
    // JavaCPP limits the whole process to a multiple of the Java heap, but tensors are not on the
    // heap. This turns the limit off, and must come before the first use of PyTorch.
    System.setProperty("org.bytedeco.javacpp.maxPhysicalBytes", "0");
    System.exit(run(System.out, System.err, args));
  }

  /** Returns the exit status. */
  static int run(PrintStream out, PrintStream err, String... args) {
    Options options = new Options();
    CommandLine command =
        new CommandLine(options).setCaseInsensitiveEnumValuesAllowed(true).setExpandAtFiles(false);
    try {
      if (command.parseArgs(args).isUsageHelpRequested()) {
        command.usage(out);
      } else {
        new Main(options, out).train();
      }
      return 0;
    } catch (ParameterException
        | IllegalArgumentException
        | IOException
        | UncheckedIOException
        | CheckpointException
        | NonFiniteException e) {
      err.println(e.getMessage());
      return 1;
    }
  }

  private void train() {
    if (options.threads != null) {
      torch.set_num_threads(options.threads); // The optimizer takes the same number.
      openblas.blas_set_num_threads(options.threads); // PyTorch multiplies matrices with it.
    }
    Device device = new Device(torch.cuda_is_available() ? "cuda:0" : "cpu");
    Gpt model = new Gpt(options.size(), options.seed);
    long parameters = Arrays.stream(model.parameters().get()).mapToLong(Tensor::numel).sum();
    print("%,d parameters on %s", parameters, device.str().getString());

    try (Training training = new Training(model, device, options)) {
      TorchOptimizer optimizer = training.optimizer();
      Path checkpoint = options.checkpoint;
      int step = checkpoint != null && Files.exists(checkpoint) ? resume(optimizer, checkpoint) : 0;
      while (step < options.steps) {
        int count = Math.min(options.reportEvery, options.steps - step);
        trainAndReport(training, step, count);
        step += count;
        if (checkpoint != null) {
          optimizer.save(checkpoint, settings); // Atomic: a kill leaves the previous file whole.
        }
      }
      print("The optimizer holds %,d bytes", optimizer.stateBytes());
    }
  }

  /** Loads the weights and the optimizer's state, and returns the number of batches done. */
  private int resume(TorchOptimizer optimizer, Path checkpoint) {
    Map<String, String> saved = optimizer.load(checkpoint);
    settings.forEach(
        (name, value) -> {
          if (!value.equals(saved.get(name))) {
            throw new IllegalArgumentException(
                "%s is from another run: its %s is %s, not %s"
                    .formatted(checkpoint, name, saved.get(name), value));
          }
        });
    int step = (int) optimizer.report().attemptedSteps();
    print("Resuming after step %d", step);
    return step;
  }

  private void trainAndReport(Training training, int firstStep, int count) {
    double loss = 0;
    double optimizerNanos = 0;
    long start = System.nanoTime();
    for (int step = firstStep; step < firstStep + count; step++) {
      try (PointerScope _ = new PointerScope()) {
        var iteration = training.train(corpus.trainingBatch(options.batch, options.seed, step));
        loss += iteration.loss() / count;
        optimizerNanos += (double) iteration.optimizerNanos();
      }
    }
    double nanos = (double) (System.nanoTime() - start);
    try (PointerScope _ = new PointerScope()) {
      print(
          "step %5d  loss %.4f  held-out loss %.4f  lr %.2e  norm %.3f  %,.0f tokens/s  optimizer"
              + " %.1f%%",
          firstStep + count,
          loss,
          training.evaluate(corpus.heldOutBatch(HELD_OUT_BATCHES * options.batch)),
          training.optimizer().report().learningRate(),
          training.optimizer().report().gradientNorm(),
          1e9 * count * options.batch * options.size().context() / nanos,
          100 * optimizerNanos / nanos);
    }
  }

  @SuppressWarnings("AnnotateFormatMethod")
  private void print(String format, Object... values) {
    out.println(String.format(Locale.ROOT, format, values));
  }
}
