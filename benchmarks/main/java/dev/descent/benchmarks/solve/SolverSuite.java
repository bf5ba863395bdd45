package dev.descent.benchmarks.solve;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.benchmarks.harness.Processor;
import dev.descent.benchmarks.harness.PythonPeer;
import dev.descent.benchmarks.harness.Result;
import dev.descent.benchmarks.harness.Rounds;
import dev.descent.benchmarks.harness.Runner;
import dev.descent.benchmarks.harness.Setup;
import dev.descent.benchmarks.harness.Side;
import dev.descent.benchmarks.harness.Suite;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.benchmarks.harness.Timing;
import dev.descent.solve.Solver;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** The solvers, with every type and kind of memory in one JVM. */
@Command(
    name = "benchmarks/run solvers",
    description =
        "Times the solvers beside SciPy's and PyTorch's, which run in $PYTHON or python3."
            + " An iteration's time, and Newton's, leaves out the objective."
            + " The filter fit/ picks the whole fits, beside Breeze, Commons Math and SciPy.")
public final class SolverSuite implements Suite<String> {
  /**
   * A case that is not a whole fit. {@code peers/solve_peer.py} reads what to time from the name.
   *
   * @param sample makes what runs the solver once, and returns the part of its time that counts
   */
  record Run(String name, Function<Device, Supplier<Timing>> sample) {}

  @Option(
      names = "--device",
      paramLabel = "cpu|cuda",
      description = "Where tensors are, ours and PyTorch's. The default is cpu.")
  private Processor processor = Processor.CPU;

  @Option(names = "--lbfgs-size", split = ",", description = "Default: ${DEFAULT-VALUE}.")
  private List<Integer> lbfgsSizes = List.of(10_000_000);

  @Option(names = "--bfgs-size", split = ",", description = "Default: ${DEFAULT-VALUE}.")
  private List<Integer> bfgsSizes = List.of(2_000);

  @Option(names = "--newton-size", split = ",", description = "Default: ${DEFAULT-VALUE}.")
  private List<Integer> newtonSizes = List.of(500, 1_500, 3_000);

  /** Runs the suite. */
  public static void main(String[] words) {
    System.exit(Runner.run(new SolverSuite(), words));
  }

  List<Run> runs() {
    List<Run> runs = new ArrayList<>();
    lbfgsSizes.forEach(n -> runs.addAll(iterations("lbfgs", Solver.lbfgs(10), n)));
    bfgsSizes.forEach(n -> runs.addAll(iterations("bfgs", Solver.bfgs(), n)));
    for (int n : newtonSizes) {
      runs.add(new Run("newton/" + n + "/quadratic", _ -> Workloads.newton(n, 0)));
      runs.add(new Run("newton/" + n + "/quartic", _ -> Workloads.newton(n, 1)));
    }
    runs.add(new Run("rosenbrock/bfgs", _ -> Workloads.rosenbrock(Solver.bfgs())));
    runs.add(new Run("rosenbrock/lbfgs", _ -> Workloads.rosenbrock(Solver.lbfgs())));
    return runs;
  }

  @Override
  public List<String> cases() {
    return Stream.concat(runs().stream().map(Run::name), Fits.NAMES.stream()).toList();
  }

  @Override
  public String name(String subject) {
    return subject;
  }

  @Override
  public String defaultFilter() {
    return "^(?!fit/)";
  }

  @Override
  public void run(List<String> cases, Runner runner) throws IOException {
    Rounds rounds = runner.rounds();
    try (Device device = processor.open(Runtime.getRuntime().availableProcessors());
        PythonPeer peer = runner.startPeer("solve_peer", processor.label())) {
      Setup setup = Setup.of(device, peer.about());
      for (String name : cases) {
        runner.measure(
            name,
            () -> {
              if (Fits.NAMES.contains(name)) {
                return Fits.compare(name, setup, rounds, peer, runner.wantsPeers());
              }
              List<Side> sides = new ArrayList<>(peer.prepare(Map.of("name", name)));
              Supplier<Timing> sample = Suite.find(runs(), Run::name, name).sample.apply(device);
              sides.addFirst(rounds.warmUp(Side.descent(Timer.ofSamples(sample))));
              return List.of(new Result(setup, name, rounds.time(sides)));
            });
      }
    }
  }

  private static List<Run> iterations(String method, Solver solver, int n) {
    String prefix = method + "/" + n + "/";
    return List.of(
        new Run(prefix + "array", _ -> Workloads.iterationOnArrays(solver, n)),
        new Run(prefix + "f64", on -> Workloads.iterationOnTensors(solver, on, DType.F64, n)),
        new Run(prefix + "f32", on -> Workloads.iterationOnTensors(solver, on, DType.F32, n)));
  }
}
