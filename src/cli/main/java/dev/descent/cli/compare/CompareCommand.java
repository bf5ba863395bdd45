package dev.descent.cli.compare;

import dev.descent.Device;
import java.awt.image.BufferedImage;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintWriter;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Callable;
import javax.imageio.ImageIO;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** Runs rules and solvers on small landscapes, and shows how each one fares. */
@Command(
    name = "compare",
    description = "Run the rules and the solvers on small landscapes, and draw their paths.")
public final class CompareCommand implements Callable<Integer> {
  private static final int MAX_STEPS = 10_000;
  private static final double NEAR = 1e-3;
  private static final String ROW = "  %-10s %6s %10s %10s %16s  %s";

  @Spec private CommandSpec spec = CommandSpec.create();

  @Option(
      names = "--landscape",
      paramLabel = "NAME",
      split = ",",
      description = "Any of ${COMPLETION-CANDIDATES}. Default: all.")
  private List<Landscape> landscapes = List.of(Landscape.values());

  @Option(
      names = "--method",
      paramLabel = "NAME",
      split = ",",
      description = "Any of ${COMPLETION-CANDIDATES}. Default: all.")
  private List<ComparedMethod> methods = List.of(ComparedMethod.values());

  @Option(
      names = "--steps",
      paramLabel = "N",
      description =
          "The gradients that each method may use, up to 10,000. Default: ${DEFAULT-VALUE}.")
  private int steps = 200;

  @Option(
      names = "--out",
      paramLabel = "FOLDER",
      description = "Where NAME-paths.png and NAME-loss.png go. Default: ${DEFAULT-VALUE}.")
  private Path folder = Path.of("compare");

  @Override
  public Integer call() throws IOException {
    if (steps < 1 || steps > MAX_STEPS) {
      throw new ParameterException(
          spec.commandLine(), "--steps is " + steps + "; it must be from 1 to 10,000");
    }
    if (methods.isEmpty() || landscapes.isEmpty()) {
      throw new ParameterException(
          spec.commandLine(),
          (methods.isEmpty() ? "--method" : "--landscape") + " has no name; give at least one");
    }
    System.setProperty("java.awt.headless", "true");
    try (Device cpu = Device.cpu(1)) {
      Files.createDirectories(folder);
      for (Landscape landscape : landscapes) {
        List<Trajectory> trajectories =
            methods.stream().distinct().map(each -> each.run(landscape, steps, cpu)).toList();
        print(landscape, trajectories);
        Plots plots = new Plots(landscape, trajectories);
        write(plots.paths(), landscape + "-paths.png");
        write(plots.losses(), landscape + "-loss.png");
      }
    } catch (FileSystemException e) {
      throw new IOException(
          "Cannot write " + e.getFile() + "; --out must name a folder that can be written to", e);
    }
    return ExitCode.OK;
  }

  private void print(Landscape landscape, List<Trajectory> trajectories) {
    PrintWriter out = spec.commandLine().getOut();
    out.println(landscape.title());
    out.println(ROW.formatted("method", "rate", "gradients", "loss", "to reach " + NEAR, "ending"));
    for (Trajectory trajectory : trajectories) {
      String loss = "%.2e".formatted(trajectory.loss());
      out.println(
          ROW.formatted(
                  trajectory.method().title(),
                  trajectory.rate(),
                  trajectory.gradients(),
                  loss,
                  trajectory.gradientsUntil(NEAR),
                  trajectory.stopReason())
              .stripTrailing());
    }
  }

  private void write(BufferedImage image, String name) throws IOException {
    Path file = folder.resolve(name);
    try (OutputStream stream = Files.newOutputStream(file)) {
      ImageIO.write(image, "png", stream);
    }
    spec.commandLine().getOut().println("  wrote " + file);
  }
}
