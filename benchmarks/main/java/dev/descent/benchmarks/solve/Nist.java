package dev.descent.benchmarks.solve;

import dev.descent.solve.LeastSquares;
import dev.descent.solve.Result;
import dev.descent.solve.Solver;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.stream.Stream;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** Counts the NIST regression runs that each solver gets right, beside SciPy. */
@Command(
    name = "benchmarks/run nist",
    description =
        "Minimizes each NIST nonlinear regression's sum of squares from both starts, with exact"
            + " derivatives, 5,000 iterations and tolerances at zero. A run is solved at 4 correct"
            + " digits in every parameter, if it also says that it has converged. Least squares,"
            + " ours and SciPy's, runs on default tolerances.",
    mixinStandardHelpOptions = true)
public final class Nist implements Callable<Integer> {
  private record Entry(String name, String peer, BiFunction<Regression, double[], Result> run) {
    static Entry of(String name, String peer, Function<Regression, Solver> solver) {
      return new Entry(
          name,
          peer,
          (problem, start) ->
              solver
                  .apply(problem)
                  .withMaxIterations(5_000)
                  .withGradientTolerance(0)
                  .minimize(problem::evaluate, start));
    }
  }

  private static final List<Entry> ENTRIES =
      List.of(
          Entry.of("Newton", "trust-exact", problem -> Solver.newton(problem::hessian)),
          Entry.of("BFGS", "BFGS", _ -> Solver.bfgs()),
          Entry.of("L-BFGS", "L-BFGS-B", _ -> Solver.lbfgs()),
          Entry.of("L-BFGS, 10 pairs", "L-BFGS-B", _ -> Solver.lbfgs(10)),
          Entry.of("DFP", "", _ -> Solver.dfp()),
          Entry.of("Newton, differences", "", _ -> Solver.newton()),
          Entry.of("Newton-CG, differences", "", _ -> Solver.newtonCg()),
          new Entry(
              "L-BFGS, defaults", "", (p, start) -> Solver.lbfgs().minimize(p::evaluate, start)),
          new Entry("Least squares", "trf", (p, start) -> p.leastSquares(true).minimize(start)),
          new Entry(
              "The same, differences",
              "trf, 2-point",
              (p, start) -> p.leastSquares(false).minimize(start)));

  private static final String ROW = "%-23s %6s %11s   %-12s %6s %11s   %s%n";

  @Parameters(paramLabel = "FOLDER", description = "The folder of NIST's .dat files.")
  private Path folder = Path.of("");

  @Option(names = "--no-peer", description = "Leaves SciPy out.")
  private boolean noPeer;

  @Option(names = "--peer-script", hidden = true, required = true)
  private Path script = Path.of("");

  public static void main(String[] arguments) {
    System.exit(new CommandLine(new Nist()).execute(arguments));
  }

  @Override
  public Integer call() throws InterruptedException {
    try {
      List<Regression> problems = read();
      Map<String, double[]> scipy = noPeer ? Map.of() : new Peer(script).run(folder.toString());
      System.out.printf("%d runs%n", 2 * problems.size());
      System.out.printf(
          ROW,
          "Descent",
          "solved",
          "evaluations",
          "SciPy",
          "solved",
          "evaluations",
          "Descent missed");
      for (Entry entry : ENTRIES) {
        report(entry, problems, scipy);
      }
      reportStandardErrors(problems, true);
      reportStandardErrors(problems, false);
      return 0;
    } catch (IOException e) {
      System.err.println("nist: " + e.getMessage());
      return 1;
    }
  }

  private List<Regression> read() throws IOException {
    List<Regression> problems = new ArrayList<>();
    try (Stream<Path> files = Files.isDirectory(folder) ? Files.list(folder) : Stream.empty()) {
      for (Path file : files.filter(path -> path.toString().endsWith(".dat")).sorted().toList()) {
        problems.add(Regression.read(file));
      }
    }
    if (problems.isEmpty()) {
      throw new IOException(folder + " is not a folder with .dat files");
    }
    return problems;
  }

  private static void reportStandardErrors(List<Regression> problems, boolean withJacobian) {
    List<String> missed = new ArrayList<>();
    for (Regression problem : problems) {
      LeastSquares squares = problem.leastSquares(withJacobian);
      double[] solution = squares.minimize(problem.start(2)).x();
      double digits = problem.errorDigits(squares.covariance(solution).standardErrors());
      if (!(digits >= 4)) {
        missed.add("%s (%.1f digits)".formatted(problem.name(), digits));
      }
    }
    System.out.printf(
        "Standard errors to 4 digits, %s: %d of %d   %s%n",
        withJacobian ? "with a Jacobian" : "by differences",
        problems.size() - missed.size(),
        problems.size(),
        String.join(" ", missed));
  }

  private static void report(Entry entry, List<Regression> problems, Map<String, double[]> scipy) {
    List<String> missed = new ArrayList<>();
    long evaluations = 0;
    for (Regression problem : problems) {
      for (int start = 1; start <= 2; start++) {
        Result result = entry.run.apply(problem, problem.start(start));
        evaluations += result.evaluations();
        if (!(problem.digits(result.x()) >= 4)) {
          missed.add(problem.name() + "/" + start);
        } else if (!result.converged()) {
          missed.add(problem.name() + "/" + start + "(" + result.status() + ")");
        }
      }
    }
    double[] peer = scipy.get(entry.peer);
    System.out.printf(
        ROW,
        entry.name,
        2 * problems.size() - missed.size(),
        evaluations,
        peer == null ? "" : entry.peer,
        peer == null ? "" : (long) peer[0],
        peer == null ? "" : (long) peer[1],
        String.join(" ", missed));
  }
}
