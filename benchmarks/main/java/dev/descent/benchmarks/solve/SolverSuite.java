package dev.descent.benchmarks.solve;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.benchmarks.harness.PythonPeer;
import dev.descent.benchmarks.harness.Result;
import dev.descent.benchmarks.harness.Rounds;
import dev.descent.benchmarks.harness.Runner;
import dev.descent.benchmarks.harness.Setup;
import dev.descent.benchmarks.harness.Side;
import dev.descent.benchmarks.harness.Suite;
import dev.descent.benchmarks.harness.Target;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.solve.Solver;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** The solvers, with every type and kind of memory in one JVM. */
@Command(
    name = "benchmarks/run solvers",
    description =
        "Times the solvers beside SciPy's and PyTorch's, which run in $PYTHON or python3."
            + " An iteration's time, and Newton's, leaves out the objective."
            + " The filter fit/ picks the whole fits, beside Breeze, Commons Math and SciPy.")
public final class SolverSuite implements Suite<SolverSuite.Case> {
  /** {@code peers/solve_peer.py} reads what to time from the name. */
  record Case(String name, Target target, @Nullable Function<Device, Timer> timer) {}

  private enum Processor {
    CPU,
    CUDA
  }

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

  @Override
  public List<Case> cases() {
    List<Case> cases = new ArrayList<>();
    for (int n : lbfgsSizes) {
      Target target = Target.speedUp(processor == Processor.CUDA ? 2.5 : 3);
      cases.addAll(iterations("lbfgs", Solver.lbfgs(10), n, target));
    }
    for (int n : bfgsSizes) {
      cases.addAll(iterations("bfgs", Solver.bfgs(), n, Target.NONE));
    }
    for (int n : newtonSizes) {
      Target target = Target.speedUp(2);
      cases.add(new Case("newton/" + n + "/quadratic", target, _ -> Workloads.newton(n, 0)));
      cases.add(new Case("newton/" + n + "/quartic", target, _ -> Workloads.newton(n, 1)));
    }
    cases.add(new Case("rosenbrock/bfgs", Target.NONE, _ -> Workloads.rosenbrock(Solver.bfgs())));
    cases.add(new Case("rosenbrock/lbfgs", Target.NONE, _ -> Workloads.rosenbrock(Solver.lbfgs())));
    Fits.NAMES.forEach(name -> cases.add(new Case(name, Target.NONE, null)));
    return cases;
  }

  @Override
  public String name(Case subject) {
    return subject.name;
  }

  @Override
  public String defaultFilter() {
    return "^(?!fit/)";
  }

  @Override
  public void run(List<Case> cases, Runner runner) throws IOException {
    Rounds rounds = runner.rounds();
    try (Device device = processor == Processor.CUDA ? Device.cuda(0) : Device.cpu();
        PythonPeer peer = runner.startPeer("solve_peer", lowerCase(processor))) {
      Setup setup = Setup.of(device, peer.about());
      for (Case subject : cases) {
        runner.measure(
            subject.name,
            () -> {
              if (subject.timer == null) {
                return Fits.compare(subject.name, setup, rounds, peer, runner.wantsPeers());
              }
              List<Side> sides = new ArrayList<>(peer.prepare(Map.of("name", subject.name)));
              sides.addFirst(rounds.warmUp(Side.descent(subject.timer.apply(device))));
              return List.of(new Result(setup, subject.name, subject.target, rounds.time(sides)));
            });
      }
    }
  }

  private static List<Case> iterations(String method, Solver solver, int n, Target target) {
    String prefix = method + "/" + n + "/";
    List<Case> cases = new ArrayList<>();
    cases.add(new Case(prefix + "array", target, _ -> Workloads.iterationOnArrays(solver, n)));
    for (DType type : List.of(DType.F64, DType.F32)) {
      cases.add(
          new Case(
              prefix + lowerCase(type),
              target,
              device -> Workloads.iterationOnTensors(solver, device, type, n)));
    }
    return cases;
  }

  private static String lowerCase(Enum<?> value) {
    return value.name().toLowerCase(Locale.ROOT);
  }
}
