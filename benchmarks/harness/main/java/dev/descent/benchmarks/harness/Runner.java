package dev.descent.benchmarks.harness;

import dev.descent.DeviceException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import picocli.CommandLine;

/** Runs a suite from the command line. Tables go to the output, and progress to the errors. */
public final class Runner {
  /** The folder of {@code benchmarks/run}. */
  public static final Path FOLDER = Path.of(System.getProperty("descent.benchmarks", "benchmarks"));

  /** Times one case, which may give several rows of the table. */
  public interface Measurement {
    /** Returns the rows. */
    List<Result> take() throws IOException;
  }

  private final Options options = new Options();
  private Report report = Report.EMPTY;
  private boolean failed;

  private Runner() {}

  /** Returns 1 if a case could not run, 2 on a bad argument, and else 0. */
  public static int run(Suite<?> suite, String... words) {
    Runner runner = new Runner();
    CommandLine line = new CommandLine(suite).addMixin("common", runner.options);
    try {
      if (!CommandLine.printHelpIfRequested(
          line.setCaseInsensitiveEnumValuesAllowed(true).parseArgs(words))) {
        runner.execute(suite);
      }
      return runner.failed ? 1 : 0;
    } catch (CommandLine.ParameterException | IllegalArgumentException e) {
      System.err.println(e.getMessage());
      return 2;
    } catch (IOException | DeviceException e) {
      System.err.println(e.getMessage());
      return 1;
    }
  }

  /** Returns the timing loop that the user asked for. */
  public Rounds rounds() {
    return options.rounds();
  }

  /** Returns whether to run the peers that {@code --no-peers} leaves out. */
  public boolean wantsPeers() {
    return !options.noPeers;
  }

  /** Starts a module of {@code peers/}. If it cannot start, cases are timed without it. */
  public PythonPeer startPeer(String... moduleAndArguments) {
    PythonPeer peer =
        new PythonPeer(PythonPeer.command("peers/server.py", List.of(moduleAndArguments)));
    try {
      if (wantsPeers()) {
        peer.start();
      }
    } catch (IOException e) {
      System.err.printf(
          "Timing without the peers: %s%nSet PYTHON to a Python that has them.%n", e.getMessage());
    }
    return peer;
  }

  /** Times a case and saves the run. One that fails, as for lack of memory, costs no others. */
  public void measure(String name, Measurement measurement) throws IOException {
    try {
      report = report.and(measurement.take());
      System.err.println(name + " ran");
    } catch (IOException | UncheckedIOException | DeviceException e) {
      System.err.println(name + " failed: " + e.getMessage());
      failed = true;
    }
    save();
  }

  private <C> void execute(Suite<C> suite) throws IOException {
    if (options.list) {
      options.select(suite).forEach(subject -> System.out.println(suite.name(subject)));
      return;
    }
    Stream.of(options.json, options.markdown, options.chart)
        .filter(Objects::nonNull)
        .forEach(Runner::requireFolder);
    for (Path file : options.from) {
      report = report.and(Report.read(file).results());
    }
    if (options.from.isEmpty()) {
      suite.run(options.select(suite), this);
    }
    publish();
  }

  private void save() throws IOException {
    if (options.json != null && !report.results().isEmpty()) {
      report.write(options.json);
    }
  }

  private void publish() throws IOException {
    save();
    String tables = Tables.of(report) + (options.page ? "\n" + Page.read().table(report) : "");
    System.out.print(tables);
    if (options.markdown != null) {
      Files.writeString(options.markdown, tables);
    }
    if (options.chart != null) {
      (options.page ? Chart.of(Page.read(), report) : Chart.of(report)).draw(options.chart);
    }
  }

  /** Checks before the run, whose results would otherwise be lost at its end. */
  private static void requireFolder(Path file) {
    Path folder = file.toAbsolutePath().getParent();
    if (folder == null || !Files.isDirectory(folder)) {
      throw new IllegalArgumentException("Cannot write " + file + ": its folder does not exist");
    }
  }
}
