package dev.descent.examples.gpt;

import dev.descent.CheckpointException;
import dev.descent.NonFiniteException;
import dev.descent.distributed.ShardedOptimizer;
import dev.descent.distributed.Worker;
import dev.descent.distributed.WorkerException;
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
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.ParameterException;

/** The run: it resumes from the checkpoint, trains, prints its progress and saves. */
public final class Main {
  private static final int HELD_OUT_BATCHES = 4;

  private final Options options;
  private final @Nullable Worker worker;
  private final PrintStream out;
  private final Corpus corpus;

  /** The checkpoint's metadata, by which a file from another run is refused. */
  private final Map<String, String> settings = new TreeMap<>();

  private Main(Options options, @Nullable Worker worker, PrintStream out) throws IOException {
    options.check(worker == null ? 0 : worker.worldSize());
    this.options = options;
    this.worker = worker;
    this.out = out;
    corpus = new Corpus(options.text, options.size().context());
    options.fixedForTheRun().forEach((name, value) -> settings.put(name, value.toString()));
    settings.put("text", corpus.fingerprint());
  }

  /** Runs the example; {@code --help} lists the options. */
  public static void main(String[] args) {
    System.exit(run(System.out, System.err, args));
  }

  /**
   * Trains as one of some workers that another launcher has started, such as Spark.
   *
   * @param folder what relative paths in the arguments start from
   */
  public static void train(Worker worker, Path folder, PrintStream out, String... args)
      throws IOException {
    Options options = new Options();
    commandLine(options).parseArgs(args);
    options.text = folder.resolve(options.text);
    options.checkpoint = options.checkpoint == null ? null : folder.resolve(options.checkpoint);
    new Main(options, worker, out).train();
  }

  /** Returns the exit status. */
  static int run(PrintStream out, PrintStream err, String... args) {
    Options options = new Options();
    CommandLine command = commandLine(options);
    try {
      if (command.parseArgs(args).isUsageHelpRequested()) {
        command.usage(out);
      } else if (System.getenv("RANK") != null) { // torchrun, Slurm or LocalWorkers has set it.
        try (Worker worker = Worker.fromEnvironment().join()) {
          new Main(options, worker, out).train();
        }
      } else if (options.workers != null) {
        options.check(options.workers); // Once, and not by each worker.
        try (LocalWorkers local = new LocalWorkers(options.workers, args)) {
          new Main(options, local.worker(), out).train();
        }
      } else {
        new Main(options, null, out).train();
      }
      return 0;
    } catch (ParameterException
        | IllegalArgumentException
        | IOException
        | UncheckedIOException
        | CheckpointException
        | WorkerException
        | NonFiniteException e) {
      err.println(e.getMessage());
      return 1;
    }
  }

  private static CommandLine commandLine(Options options) {
    return new CommandLine(options)
        .setCaseInsensitiveEnumValuesAllowed(true)
        .setExpandAtFiles(false);
  }

  private void train() {
    // JavaCPP limits the whole process to a multiple of the Java heap, but tensors are not on the
    // heap. This turns the limit off, and must come before the first use of PyTorch.
    System.setProperty("org.bytedeco.javacpp.maxPhysicalBytes", "0");
    if (options.threads != null) {
      useThreads(options.threads);
    } else if (worker != null) {
      useThreads(worker.threads());
    }
    int gpu = worker == null ? 0 : worker.gpu().orElse(0);
    Device device = new Device(torch.cuda_is_available() ? "cuda:" + gpu : "cpu");
    Gpt model;
    synchronized (Main.class) { // The seed is the process's, which workers on Spark may share.
      model = new Gpt(options.size(), options.seed);
    }
    long parameters = Arrays.stream(model.parameters().get()).mapToLong(Tensor::numel).sum();
    String workers = worker == null ? "" : ", sharded over " + worker.worldSize() + " workers";
    print("%,d parameters on %s%s", parameters, device.str().getString(), workers);

    try (Training training = new Training(model, device, options, worker)) {
      TorchOptimizer optimizer = training.optimizer();
      Path checkpoint = options.checkpoint;
      int step = checkpoint != null && isSaved(checkpoint) ? resume(optimizer, checkpoint) : 0;
      while (step < options.steps) {
        int count = Math.min(options.reportEvery, options.steps - step);
        trainAndReport(training, step, count);
        step += count;
        if (checkpoint != null) {
          optimizer.save(checkpoint, settings); // Atomic: a kill leaves the previous one whole.
        }
      }
      print("The optimizer holds %,d bytes", optimizer.stateBytes());
    }
  }

  private static boolean isSaved(Path checkpoint) {
    return Files.isRegularFile(checkpoint) || ShardedOptimizer.hasCheckpoint(checkpoint);
  }

  private static void useThreads(int threads) {
    torch.set_num_threads(threads); // The optimizer takes the same number.
    openblas.blas_set_num_threads(threads); // PyTorch multiplies matrices with it.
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
    loss = worker == null ? loss : worker.sum(loss);
    if (!prints()) {
      return;
    }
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

  private boolean prints() {
    return worker == null || worker.rank() == 0;
  }

  @SuppressWarnings("AnnotateFormatMethod")
  private void print(String format, Object... values) {
    if (prints()) {
      out.println(String.format(Locale.ROOT, format, values));
    }
  }
}
