package dev.descent.examples.gpt;

import dev.descent.distributed.Worker;
import dev.descent.examples.training.Corpus;
import dev.descent.examples.training.Launcher;
import dev.descent.examples.training.ProcessContext;
import dev.descent.examples.training.Trainer;
import dev.descent.examples.training.TrainingLoop;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.file.Path;
import java.util.Map;

/** Trains a new GPT on the bytes of a text. */
public final class Main implements Launcher.Program {
  private final Options options;
  private final Corpus corpus;

  private Main(Options options) throws IOException {
    this.options = options;
    corpus = Corpus.ofBytes(options.text, options.size().context());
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

  /**
   * Trains as one of some workers that another launcher has started, such as Spark.
   *
   * @param folder what relative paths in the arguments start from
   */
  public static void train(Worker worker, Path folder, PrintStream out, String... args)
      throws IOException {
    Options options = new Options();
    Launcher.parse(options, args);
    options.resolvePaths(folder);
    options.check();
    options.checkWorkers(worker.worldSize());
    new Main(options).train(ProcessContext.open(options, worker, out));
  }

  @Override
  public void train(ProcessContext process) throws IOException {
    Gpt model;
    synchronized (Main.class) { // The seed is the process's, which workers on Spark may share.
      model = new Gpt(options.size(), options.seed);
    }
    try (Trainer trainer = new Trainer(model, options, process)) {
      new TrainingLoop(trainer, corpus, options, process, Map.of("model", options.size())).run();
    }
  }
}
