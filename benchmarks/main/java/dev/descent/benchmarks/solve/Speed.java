package dev.descent.benchmarks.solve;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.solve.Solver;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.DoubleSupplier;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** Times the solvers beside SciPy and PyTorch, with every type and kind of memory in one JVM. */
@Command(
    name = "benchmarks/solvers",
    description =
        "Times the solvers beside their peers. An iteration's time, and Newton's, leaves out the"
            + " objective.",
    mixinStandardHelpOptions = true)
public final class Speed implements Callable<Integer> {
  private enum Case {
    LBFGS,
    BFGS,
    NEWTON,
    ROSENBROCK
  }

  private static final String ROW = "%-44s %11s %11s %11s %7s%n";

  /** Small runs repeat until about this many elements have passed, so that the JIT has finished. */
  private static final long WARM_ELEMENTS = 3_000_000;

  @Parameters(
      paramLabel = "CASE",
      description = "lbfgs, bfgs, newton or rosenbrock (default: all).")
  private List<Case> cases = List.of(Case.values());

  @Option(names = "--lbfgs-size", split = ",", description = "Default: ${DEFAULT-VALUE}.")
  private List<Integer> lbfgsSizes = List.of(10_000_000);

  @Option(names = "--bfgs-size", split = ",", description = "Default: ${DEFAULT-VALUE}.")
  private List<Integer> bfgsSizes = List.of(2_000);

  @Option(names = "--newton-size", split = ",", description = "Default: ${DEFAULT-VALUE}.")
  private List<Integer> newtonSizes = List.of(500, 1_500, 3_000);

  @Option(names = "--cuda", description = "Runs tensors, ours and PyTorch's, on CUDA device 0.")
  private boolean cuda;

  @Option(names = "--no-peer", description = "Leaves SciPy and PyTorch out.")
  private boolean noPeer;

  @Option(names = "--peer-script", hidden = true, required = true)
  private Path script = Path.of("");

  public static void main(String[] arguments) {
    Locale.setDefault(Locale.ROOT);
    System.exit(
        new CommandLine(new Speed()).setCaseInsensitiveEnumValuesAllowed(true).execute(arguments));
  }

  @Override
  public Integer call() throws IOException, InterruptedException {
    try (Device device = cuda ? Device.cuda(0) : Device.cpu()) {
      System.out.printf(ROW, "Tensors on " + device, "Descent", "SciPy", "PyTorch", "ratio");
      for (Case each : cases) {
        switch (each) {
          case LBFGS -> iterations("lbfgs", Solver.lbfgs(10), lbfgsSizes, device);
          case BFGS -> iterations("bfgs", Solver.bfgs(), bfgsSizes, device);
          case NEWTON -> newton();
          case ROSENBROCK -> rosenbrock();
        }
      }
    }
    return 0;
  }

  private void iterations(String name, Solver solver, List<Integer> sizes, Device device)
      throws IOException, InterruptedException {
    for (int n : sizes) {
      Map<String, double[]> peers = peers(name, Integer.toString(n), cuda ? "cuda" : "cpu");
      String label = "%s iteration, n = %,d, ".formatted(solver, n);
      long elements = name.equals("bfgs") ? (long) n * n / 10 : n;
      double arrays = warmed(elements, () -> Workloads.iterationOnArrays(solver, n));
      print(
          label + "double[]", arrays, peer(peers, "SciPy"), cuda ? Double.NaN : peer(peers, "F64"));
      for (DType type : List.of(DType.F64, DType.F32)) {
        double tensors =
            warmed(elements, () -> Workloads.iterationOnTensors(solver, device, type, n));
        print(label + type, tensors, peer(peers, "SciPy"), peer(peers, type.name()));
      }
    }
  }

  private void newton() throws IOException, InterruptedException {
    for (int i = 0; i < 5; i++) {
      double _ = Workloads.newton(300, 1); // For the JIT.
    }
    for (int n : newtonSizes) {
      for (boolean quartic : new boolean[] {false, true}) {
        Map<String, double[]> peers = peers("newton", Integer.toString(n), quartic ? "1" : "0");
        print(
            "Whole Newton solve, n = %,d, %s".formatted(n, quartic ? "quartic" : "quadratic"),
            Workloads.newton(n, quartic ? 1 : 0),
            peer(peers, "SciPy"),
            Double.NaN);
      }
    }
  }

  private void rosenbrock() throws IOException, InterruptedException {
    Map<String, double[]> peers = peers("rosenbrock");
    for (Solver solver : List.of(Solver.bfgs(), Solver.lbfgs())) {
      print(
          solver + ", whole Rosenbrock solve",
          Workloads.rosenbrock(solver),
          peer(peers, solver.toString()),
          Double.NaN);
    }
  }

  private Map<String, double[]> peers(String... arguments)
      throws IOException, InterruptedException {
    return noPeer ? Map.of() : new Peer(script).run(arguments);
  }

  private static double peer(Map<String, double[]> peers, String name) {
    return peers.getOrDefault(name, new double[] {Double.NaN})[0];
  }

  private static double warmed(long elements, DoubleSupplier run) {
    for (long i = Math.min(WARM_ELEMENTS / Math.max(elements, 1), 300); i > 0; i--) {
      double _ = run.getAsDouble();
    }
    return run.getAsDouble();
  }

  /** The ratio is the better peer's time over ours. */
  private static void print(String label, double ours, double scipy, double torch) {
    double best = Double.isNaN(scipy) || torch < scipy ? torch : scipy;
    String ratio = Double.isNaN(best) ? "" : "%.1fx".formatted(best / ours);
    System.out.printf(ROW, label, time(ours), time(scipy), time(torch), ratio);
  }

  private static String time(double seconds) {
    if (Double.isNaN(seconds)) {
      return "";
    }
    return seconds < 1e-3 ? "%.1f us".formatted(seconds * 1e6) : "%.1f ms".formatted(seconds * 1e3);
  }
}
