package dev.descent.benchmarks.sharded;

import static java.util.stream.Collectors.joining;

import dev.descent.DType;
import dev.descent.benchmarks.harness.PythonPeer;
import dev.descent.benchmarks.harness.Remote;
import dev.descent.benchmarks.harness.Result;
import dev.descent.benchmarks.harness.Result.Detail;
import dev.descent.benchmarks.harness.Rounds;
import dev.descent.benchmarks.harness.Runner;
import dev.descent.benchmarks.harness.Series;
import dev.descent.benchmarks.harness.Setup;
import dev.descent.benchmarks.harness.Side;
import dev.descent.benchmarks.harness.Side.Role;
import dev.descent.benchmarks.harness.Suite;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.benchmarks.harness.Timing;
import dev.descent.benchmarks.harness.Workload;
import dev.descent.benchmarks.sharded.OverlapWorker.Part;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** Sharded training on loopback, with one process and one thread for each worker. */
@Command(
    name = "benchmarks/run sharded",
    description = {
      "sharded/step: an AdamW step, beside PyTorch's all-reduce and ZeroRedundancyOptimizer.",
      "sharded/iteration: a whole iteration of examples/gpt, beside the same under DDP.",
      "sharded/overlap: how much of the reduction hides behind backward, on a link slowed until"
          + " both take as long. It needs unshare, nsenter, ip and tc."
    })
public final class ShardedSuite implements Suite<ShardedSuite.Case> {
  record Case(String name, Measurement measurement) {}

  interface Measurement {
    Result take(String name, Runner runner) throws IOException;
  }

  @Option(names = "--workers", paramLabel = "N", description = "The default is 2.")
  private int workers = 2;

  /** Runs the suite. */
  public static void main(String[] words) {
    System.exit(Runner.run(new ShardedSuite(), words));
  }

  @Override
  public List<Case> cases() {
    List<Case> cases = new ArrayList<>();
    for (Workload workload : List.of(Workload.GPT2, Workload.LORA, Workload.TINY, Workload.ODD)) {
      for (DType type : List.of(DType.F32, DType.BF16)) {
        String label = "step/" + workload.name() + "/" + type;
        cases.add(new Case(label, (name, runner) -> step(name, workload, type, runner)));
      }
    }
    for (GptCase size : GptCase.values()) {
      cases.add(new Case("iteration/" + size, (name, runner) -> iteration(name, size, runner)));
    }
    if (workers > 1) {
      cases.add(new Case("overlap", (name, runner) -> overlap(name, runner.rounds())));
    }
    return cases;
  }

  @Override
  public String name(Case subject) {
    return "sharded/" + subject.name.toLowerCase(Locale.ROOT);
  }

  @Override
  public void run(List<Case> cases, Runner runner) throws IOException {
    if (workers < 1) {
      throw new IllegalArgumentException("--workers is " + workers + "; it must be at least 1");
    }
    for (Case subject : cases) {
      runner.measure(name(subject), () -> List.of(subject.measurement.take(name(subject), runner)));
    }
  }

  private Result step(String name, Workload workload, DType type, Runner runner)
      throws IOException {
    String lengths =
        workload.shapes().stream().map(s -> String.valueOf(Workload.size(s))).collect(joining(","));
    List<String> java = Remote.java(StepWorker.class, type.name(), lengths);
    List<String> python = PythonPeer.command("peers/server.py", List.of("sharded_peer"));
    try (WorkerGroup ours = new WorkerGroup(java, workers, Map.of());
        WorkerGroup theirs =
            runner.wantsPeers() ? new WorkerGroup(python, workers, PythonPeer.VARIABLES) : null) {
      List<Side> sides = new ArrayList<>();
      List<Detail> details = new ArrayList<>();
      details.add(new Detail("MiB held", mostMebibytes(ours.receive(Long.class))));
      String about = "no peer";
      if (theirs != null) {
        about = "beside " + theirs.receive(String.class).getFirst();
        Object prepare = Map.of("call", "prepare", "dtype", type, "lengths", lengths);
        for (String path : theirs.ask(prepare, String[].class).getFirst()) {
          sides.add(new Side(Role.PEER, path, theirs.timer(path)));
        }
        Object stateBytes = Map.of("call", "read", "name", "state_bytes");
        details.add(new Detail("Peer MiB held", mostMebibytes(theirs.ask(stateBytes, Long.class))));
      }
      Timer timer = ours.timer("step");
      Timing _ = timer.time(6 * runner.rounds().warmUpSeconds()); // The JIT has no idle core.
      sides.addFirst(Side.descent(timer));
      return new Result(setup(about), name, runner.rounds().time(sides), details);
    }
  }

  private Result iteration(String name, GptCase size, Runner runner) {
    List<Side> sides = new ArrayList<>();
    List<String> java = Remote.java(dev.descent.examples.gpt.Main.class);
    sides.add(Side.descent(size.timer(java, workers, Map.of())));
    if (runner.wantsPeers()) {
      List<String> python = PythonPeer.command("peers/gpt_peer.py", List.of());
      sides.add(new Side(Role.PEER, "DDP", size.timer(python, workers, Map.of())));
    }
    return new Result(setup("whole programs"), name, runner.rounds().time(sides));
  }

  private Result overlap(String name, Rounds rounds) throws IOException {
    try (SlowLink link = new SlowLink();
        WorkerGroup group =
            new WorkerGroup(link.inside(Remote.java(OverlapWorker.class)), workers, Map.of())) {
      long elements = group.receive(Long.class).getFirst();
      Timer backward = group.timer(Part.BACKWARD.name());
      double backwardMillis = backward.time(2 * rounds.warmUpSeconds()).millis();
      double rate = 32e3 * elements * (workers - 1) / backwardMillis; // All share the one link.
      link.limit(Math.round(rate));
      Timer sequential = group.timer(Part.SEQUENTIAL.name());
      // The protocol's own cost makes the reduction somewhat longer than its bytes alone would.
      rate *= Math.max(1, sequential.time(rounds.warmUpSeconds()).millis() / backwardMillis - 1);
      link.limit(Math.round(rate));
      List<Series> series =
          rounds.time(
              List.of(
                  Side.descent(group.timer(Part.OVERLAPPED.name())),
                  new Side(Role.BASELINE, "sequential", sequential),
                  new Side(Role.BASELINE, "backward", backward)));
      double[] millis = series.stream().mapToDouble(each -> each.median().millis()).toArray();
      List<Detail> details =
          List.of(
              new Detail("Mbit/s", rate / 1e6),
              new Detail("Backward ms", millis[2]),
              new Detail("Hidden %", 100 * (millis[1] - millis[0]) / (millis[1] - millis[2])));
      return new Result(setup("a slow link"), name, series.subList(0, 2), details);
    }
  }

  private Setup setup(String circumstance) {
    return Setup.of(workers + " workers of 1 thread", circumstance);
  }

  private static double mostMebibytes(List<Long> bytes) {
    return Collections.max(bytes) / 0x1p20;
  }
}
