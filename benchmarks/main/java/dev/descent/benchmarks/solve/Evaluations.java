package dev.descent.benchmarks.solve;

import dev.descent.solve.Result;
import dev.descent.solve.Solver;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import java.util.function.Function;
import java.util.function.Predicate;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** Counts the problems that each solver solves on default settings, and its evaluations. */
@Command(
    name = "benchmarks/run evaluations",
    description =
        "Runs the solvers and SciPy's on default settings, and counts the evaluations until each"
            + " stops. A run is solved if its value is within 1e-6 of the lower of the two"
            + " (relative, plus 1e-7). Evaluations are compared where both solve the problem.",
    mixinStandardHelpOptions = true)
public final class Evaluations implements Callable<Integer> {
  record Run(double value, int evaluations) {
    boolean reaches(Run other) {
      return value <= other.value + 1e-6 * Math.abs(other.value) + 1e-7
          || Double.isNaN(other.value);
    }
  }

  private record Entry(
      String name,
      String peer,
      Predicate<FormulaProblem> takes,
      Function<FormulaProblem, Solver> solver) {}

  private static final List<Entry> ENTRIES =
      List.of(
          new Entry("L-BFGS", "L-BFGS-B", p -> !p.isBounded(), _ -> Solver.lbfgs()),
          new Entry("BFGS", "BFGS", p -> !p.isBounded(), _ -> Solver.bfgs()),
          new Entry(
              "Newton",
              "trust-exact",
              p -> !p.isBounded() && p.start().length <= 40,
              p -> Solver.newton(p::hessian)),
          new Entry(
              "L-BFGS, bounds",
              "L-BFGS-B",
              FormulaProblem::isBounded,
              p -> Solver.lbfgs().withBounds(p.lower(), p.upper())));

  private static final String ROW = "%-15s %-12s %8s %14s %16s %15s%n";

  @Option(names = "--each", description = "Prints every run.")
  private boolean each;

  @Option(names = "--problems", paramLabel = "FILE", required = true, hidden = true)
  private Path file = Path.of("");

  @Option(names = "--peer-script", hidden = true, required = true)
  private Path script = Path.of("");

  public static void main(String[] arguments) {
    Locale.setDefault(Locale.ROOT);
    System.exit(new CommandLine(new Evaluations()).execute(arguments));
  }

  @Override
  public Integer call() {
    try (RemoteSciPy scipy = new RemoteSciPy(script)) {
      List<FormulaProblem> problems =
          Files.readAllLines(file).stream()
              .filter(line -> !line.startsWith("#"))
              .map(FormulaProblem::new)
              .toList();
      System.out.printf(
          ROW, "Descent", "SciPy", "problems", "solved", "evaluations", "geometric mean");
      for (Entry entry : ENTRIES) {
        report(entry, problems.stream().filter(entry.takes).toList(), scipy);
      }
      return 0;
    } catch (IOException e) {
      System.err.println("evaluations: " + e.getMessage());
      return 1;
    }
  }

  private void report(Entry entry, List<FormulaProblem> problems, RemoteSciPy scipy)
      throws IOException {
    int[] solved = new int[3]; // By us, by SciPy, and by both.
    int[] evaluations = new int[2];
    double logRatios = 0;
    for (FormulaProblem problem : problems) {
      Result result = entry.solver.apply(problem).minimize(problem, problem.start());
      Run ours = new Run(result.value(), result.evaluations());
      Run theirs = scipy.minimize(entry.peer, problem);
      boolean oursSolved = result.converged() && ours.reaches(theirs);
      solved[0] += oursSolved ? 1 : 0;
      solved[1] += theirs.reaches(ours) ? 1 : 0;
      if (oursSolved && theirs.reaches(ours)) {
        solved[2]++;
        evaluations[0] += ours.evaluations;
        evaluations[1] += theirs.evaluations;
        logRatios += Math.log((double) ours.evaluations / theirs.evaluations);
      }
      if (each) {
        System.out.printf(
            "  %-26s %5d %5d %17.9g %17.9g  %s%n",
            problem.name(),
            ours.evaluations,
            theirs.evaluations,
            ours.value,
            theirs.value,
            result.status());
      }
    }
    System.out.printf(
        ROW,
        entry.name,
        entry.peer,
        problems.size(),
        solved[0] + " to " + solved[1],
        evaluations[0] + " to " + evaluations[1],
        "%.2fx".formatted(Math.exp(logRatios / solved[2])));
  }
}
