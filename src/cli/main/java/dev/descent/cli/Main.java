package dev.descent.cli;

import dev.descent.CheckpointException;
import dev.descent.DeviceException;
import dev.descent.NonFiniteException;
import dev.descent.Storage;
import dev.descent.cli.check.CheckCommand;
import dev.descent.cli.compare.CompareCommand;
import dev.descent.cli.options.DeviceName;
import dev.descent.cli.options.EnumConverter;
import dev.descent.cli.options.Precision;
import dev.descent.cli.options.RuleName;
import dev.descent.cli.options.ScheduleName;
import dev.descent.cli.train.TrainCommand;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Locale;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ParseResult;
import picocli.CommandLine.ScopeType;

/** The {@code descent} command. */
@Command(
    name = "descent",
    description = "Fused optimizers for training on the JVM.",
    mixinStandardHelpOptions = true,
    versionProvider = Main.VersionProvider.class,
    scope = ScopeType.INHERIT,
    sortOptions = false,
    subcommands = {
      TrainCommand.class,
      CompareCommand.class,
      CheckCommand.class,
      CommandLine.HelpCommand.class
    })
public final class Main {
  private Main() {}

  /** Runs a command. Exits with 2 after a bad flag, and with 1 after any other failure. */
  public static void main(String[] arguments) {
    Locale.setDefault(Locale.ROOT); // Scripts read the numbers that the commands print.
    System.setProperty("java.util.logging.SimpleFormatter.format", "%5$s%n");
    CommandLine command = commandLine();
    try {
      System.exit(command.execute(arguments));
    } catch (OutOfMemoryError e) {
      report(command, "Out of memory (" + e.getMessage() + "); set JAVA_OPTS=-Xmx... higher");
      System.exit(ExitCode.SOFTWARE);
    }
  }

  /** Returns the commands, set to report a fault in the user's input in one line. */
  public static CommandLine commandLine() {
    return new CommandLine(new Main())
        .setCaseInsensitiveEnumValuesAllowed(true)
        .registerConverter(DeviceName.class, DeviceName::new)
        .registerConverter(RuleName.class, RuleName::parse)
        .registerConverter(Precision.class, new EnumConverter<>(Precision.class))
        .registerConverter(Storage.class, new EnumConverter<>(Storage.class))
        .registerConverter(ScheduleName.class, new EnumConverter<>(ScheduleName.class))
        .setExpandAtFiles(false)
        .setParameterExceptionHandler(Main::reportUsage)
        .setExecutionExceptionHandler(Main::reportFailure);
  }

  private static int reportUsage(ParameterException fault, String[] arguments) {
    CommandLine command = fault.getCommandLine();
    String name = command.getCommandSpec().qualifiedName();
    report(command, fault.getMessage() + " (see '" + name + " --help')");
    return ExitCode.USAGE;
  }

  /**
   * Reports an expected failure in one line. Any other exception is a bug, and keeps its stack
   * trace.
   */
  private static int reportFailure(Exception fault, CommandLine command, ParseResult parsed)
      throws Exception {
    if (!(fault instanceof IllegalArgumentException
        || fault instanceof IOException
        || fault instanceof UncheckedIOException
        || fault instanceof CheckpointException
        || fault instanceof DeviceException
        || fault instanceof NonFiniteException)) {
      throw fault;
    }
    report(command, String.valueOf(fault.getMessage()));
    return ExitCode.SOFTWARE;
  }

  private static void report(CommandLine command, String message) {
    command.getErr().println("descent: " + message.replaceAll("\\p{Cntrl}+", " "));
    command.getErr().flush();
  }

  static final class VersionProvider implements CommandLine.IVersionProvider {
    @Override
    public String[] getVersion() {
      return new String[] {"Descent " + Main.class.getPackage().getImplementationVersion()};
    }
  }
}
