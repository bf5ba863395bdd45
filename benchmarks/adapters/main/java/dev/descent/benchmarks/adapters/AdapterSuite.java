package dev.descent.benchmarks.adapters;

import dev.descent.Device;
import dev.descent.benchmarks.harness.Result;
import dev.descent.benchmarks.harness.Rounds;
import dev.descent.benchmarks.harness.Runner;
import dev.descent.benchmarks.harness.Series;
import dev.descent.benchmarks.harness.Setup;
import dev.descent.benchmarks.harness.Side;
import dev.descent.benchmarks.harness.Side.Role;
import dev.descent.benchmarks.harness.Suite;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.benchmarks.harness.Work;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;
import picocli.CommandLine.Command;

/** One framework's adapter. A case gives a row for each way to use Descent in that framework. */
@Command(
    name = "benchmarks/run djl|dl4j|pytorch",
    description = "Times a step and a whole iteration beside the framework's own Adam.")
final class AdapterSuite implements Suite<AdapterSuite.Case> {
  enum Scope {
    STEP,
    ITERATION
  }

  record Case(Workload workload, Scope scope) {}

  private final Framework framework;

  AdapterSuite(Framework framework) {
    this.framework = framework;
  }

  @Override
  public List<Case> cases() {
    return Stream.of(Workload.values())
        .flatMap(workload -> Stream.of(Scope.values()).map(scope -> new Case(workload, scope)))
        .toList();
  }

  @Override
  public String name(Case subject) {
    return (framework.name() + "/" + subject.workload + "/" + subject.scope)
        .toLowerCase(Locale.ROOT);
  }

  @Override
  public void run(List<Case> cases, Runner runner) throws IOException {
    Rounds rounds = runner.rounds();
    for (Workload workload : cases.stream().map(Case::workload).distinct().toList()) {
      List<TrainingLoop> loops = framework.loops(workload);
      try {
        for (Case subject : cases) {
          if (subject.workload == workload) {
            runner.measure(name(subject), () -> measure(subject, loops, rounds));
          }
        }
      } finally {
        loops.forEach(TrainingLoop::close);
      }
    }
  }

  private List<Result> measure(Case subject, List<TrainingLoop> loops, Rounds rounds) {
    try (Device device = Device.cpu(framework.threads())) {
      List<Side> sides = new ArrayList<>();
      for (TrainingLoop loop : loops) {
        Work work = subject.scope == Scope.STEP ? stepOf(loop) : loop::iterate;
        sides.add(
            new Side(sides.isEmpty() ? Role.PEER : Role.DESCENT, loop.name(), Timer.of(work)));
      }
      if (subject.scope == Scope.STEP) {
        Work core = new CoreStep(device, subject.workload, framework.zeroesGradients());
        sides.add(new Side(Role.BASELINE, "core", Timer.of(core)));
      }
      sides.forEach(rounds::warmUp);
      List<Series> all = rounds.time(sides);

      Setup setup = Setup.of(device, "beside " + framework.about());
      List<Result> results = new ArrayList<>();
      for (Series ours : all.subList(1, loops.size())) {
        results.add(
            new Result(
                setup,
                name(subject) + "/" + ours.name(),
                all.stream().filter(s -> s.role() != Role.DESCENT || s.equals(ours)).toList()));
      }
      return results;
    }
  }

  private static Work stepOf(TrainingLoop loop) {
    return new Work() {
      @Override
      public void prepare() {
        loop.backward();
      }

      @Override
      public void run() {
        loop.step();
      }
    };
  }
}
