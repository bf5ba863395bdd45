package dev.descent.cli.train;

import static dev.descent.cli.options.EnumConverter.spell;

import dev.descent.Device;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.StepReport;
import dev.descent.cli.data.Dataset;
import dev.descent.cli.model.Classifier;
import dev.descent.cli.model.Feed;
import dev.descent.cli.model.Layers;
import dev.descent.cli.model.Score;
import dev.descent.cli.options.DeviceName;
import java.io.Console;
import java.io.IOException;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

/** Trains the classifier, and ends with its accuracy on the test images. */
@Command(name = "train", description = "Train an image classifier with one hidden layer.")
public final class TrainCommand implements Callable<Integer> {
  @Spec private CommandSpec spec = CommandSpec.create();
  @Mixin private TrainOptions options = new TrainOptions();

  @Option(
      names = "--device",
      paramLabel = "DEVICE",
      description = "auto (default: the GPU if there is one), cpu, cuda or cuda:N.")
  private DeviceName deviceName = new DeviceName("auto");

  @Option(
      names = "--data",
      paramLabel = "DIR",
      description = "A folder of IDX files under MNIST's names. Default: the built-in digits.")
  private @Nullable Path folder;

  @Option(
      names = "--checkpoint",
      paramLabel = "FILE",
      description = "Save here after each epoch, and resume from here if the file exists.")
  private @Nullable Path file;

  @Override
  public Integer call() throws IOException {
    options.check(spec.commandLine());
    Dataset data = folder == null ? Dataset.digits() : Dataset.read(folder);
    Layers layers = new Layers(data.width(), options.hidden, data.classes());
    try (Device device = deviceName.open()) {
      describe(device, data, layers);
      Classifier model = new Classifier(device, layers, options.precision.type(), options.seed);
      Score score = train(device, model, data);
      out().printf("test accuracy %.1f%%%n", 100 * score.accuracy());
      return ExitCode.OK;
    } catch (NonFiniteException e) {
      throw new IllegalArgumentException(
          "Training has diverged; try a lower --learning-rate. " + e.getMessage(), e);
    }
  }

  private void describe(Device device, Dataset data, Layers layers) {
    out().println("device     " + device);
    out()
        .printf(
            "data       %s: %,d images to train on, %,d to test on%n",
            folder == null ? "built-in digits" : folder, data.train().count(), data.test().count());
    out()
        .printf(
            "model      %s in %s, batch %d%n", layers, spell(options.precision), Classifier.BATCH);
    out().println("optimizer  " + options);
  }

  private Score train(Device device, Classifier model, Dataset data) {
    Feed train = new Feed(device, data.train());
    Feed test = new Feed(device, data.test());
    Checkpoint checkpoint = file == null ? null : new Checkpoint(file, options, data);
    int stepsInEpoch = Math.ceilDiv(train.count(), Classifier.BATCH);
    try (Optimizer optimizer = options.optimizer(device, model.parameters(), stepsInEpoch);
        ProgressBar progress = new ProgressBar(out(), isTerminal(), options.epochs)) {
      int done = checkpoint == null ? 0 : checkpoint.resume(optimizer);
      if (done > 0) {
        out().printf("resumed    %s after epoch %d%n", file, done);
      }
      while (done < options.epochs) {
        progress.start(++done);
        train.shuffle(options.seed, done);
        runEpoch(model, train, optimizer, progress);
        if (checkpoint != null) {
          checkpoint.save(optimizer, done);
        }
        progress.finish(train.score(), evaluate(model, test, optimizer));
      }
      reportSkips(optimizer.report());
      return evaluate(model, test, optimizer);
    }
  }

  /** A rule that averages the weights is evaluated with the averaged weights. */
  private static Score evaluate(Classifier model, Feed test, Optimizer optimizer) {
    if (!optimizer.rule(0).descriptor().keepsAverage()) {
      return model.evaluate(test);
    }
    optimizer.swapInAverage();
    Score score = model.evaluate(test);
    optimizer.swapOutAverage();
    return score;
  }

  private static void runEpoch(
      Classifier model, Feed train, Optimizer optimizer, ProgressBar progress) {
    for (int first = 0; first < train.count(); first += Classifier.BATCH) {
      progress.advance(first, train.count());
      model.backward(train, first, optimizer.lossScale());
      optimizer.step();
    }
    optimizer.synchronize(); // A fault must stop the run before the epoch is saved.
  }

  private void reportSkips(StepReport report) {
    if (report.skippedSteps() > 0) {
      out()
          .printf(
              "skipped %,d of %,d steps, whose gradients were not finite%n",
              report.skippedSteps(), report.attemptedSteps());
    }
  }

  private PrintWriter out() {
    return spec.commandLine().getOut();
  }

  @SuppressWarnings("SystemConsoleNull") // JDK 25 returns null again when there is no terminal.
  private static boolean isTerminal() {
    Console console = System.console();
    return console != null && console.isTerminal() && !"dumb".equals(System.getenv("TERM"));
  }
}
