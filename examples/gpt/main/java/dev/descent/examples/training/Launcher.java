package dev.descent.examples.training;

import dev.descent.CheckpointException;
import dev.descent.NonFiniteException;
import dev.descent.distributed.Worker;
import dev.descent.distributed.WorkerException;
import java.io.IOException;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.nio.file.FileSystemException;
import picocli.CommandLine;
import picocli.CommandLine.ParameterException;

/** Reads the command line, and runs a program alone or as one of several workers. */
public final class Launcher {
  /** A training program. Its class has the main method, with which further workers start. */
  public interface Program {
    /** Trains on this process's share of each batch. */
    void train(ProcessContext process) throws IOException;
  }

  /** Makes a program, once its options are set. */
  public interface Factory {
    /** Reads and checks the inputs. No other worker has started yet, so an error shows once. */
    Program create() throws IOException;
  }

  private Launcher() {}

  /** Sets the options from the arguments, runs the program, and returns the exit status. */
  public static int run(
      TrainingOptions options, Factory factory, PrintStream out, PrintStream err, String... args) {
    try {
      CommandLine command = parse(options, args);
      if (command.isUsageHelpRequested()) {
        command.usage(out);
      } else {
        options.check();
        start(options, factory.create(), out, args);
      }
      return 0;
    } catch (FileSystemException e) { // Its message can be the path alone.
      err.println(e);
      return 1;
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

  /** Sets the options from the arguments. */
  public static CommandLine parse(TrainingOptions options, String... args) {
    CommandLine command =
        new CommandLine(options)
            .setOverwrittenOptionsAllowed(true)
            .setCaseInsensitiveEnumValuesAllowed(true)
            .setExpandAtFiles(false);
    command.parseArgs(args);
    return command;
  }

  private static void start(
      TrainingOptions options, Program program, PrintStream out, String... args)
      throws IOException {
    if (System.getenv("RANK") != null) { // torchrun, Slurm or LocalWorkers has set it.
      try (Worker worker = Worker.fromEnvironment().join()) {
        options.checkWorkers(worker.worldSize());
        program.train(ProcessContext.open(options, worker, out));
      }
    } else if (options.workers != null) {
      options.checkWorkers(options.workers);
      try (LocalWorkers local = new LocalWorkers(options.workers, program.getClass(), args)) {
        program.train(ProcessContext.open(options, local.worker(), out));
      }
    } else {
      options.checkWorkers(0);
      program.train(ProcessContext.open(options, null, out));
    }
  }
}
