package dev.descent.benchmarks.sharded;

import dev.descent.benchmarks.harness.PythonPeer;
import dev.descent.benchmarks.harness.Remote;
import dev.descent.benchmarks.harness.Result;
import dev.descent.benchmarks.harness.Result.Detail;
import dev.descent.benchmarks.harness.Runner;
import dev.descent.benchmarks.harness.Setup;
import dev.descent.benchmarks.harness.Side;
import dev.descent.benchmarks.harness.Side.Role;
import dev.descent.benchmarks.harness.Suite;
import dev.descent.benchmarks.harness.Timing;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** What freeing gradients during backward does to an iteration's time and to peak memory. */
@Command(
    name = "benchmarks/run gradients",
    description = {
      "Times an iteration of examples/gpt's model with stepInBackward() or shardGradients(), beside"
          + " the same without. Each process has one thread.",
      "For the large model it also gives the process's peak memory in bytes a parameter, and"
          + " PyTorch's. That needs Linux."
    })
public final class GradientSuite implements Suite<GradientSuite.Case> {
  enum Model {
    /** The example's default, with 120K parameters. */
    SMALL(2, 64, 64, 8),
    /** 107M parameters, and so few tokens that activations take almost no memory. */
    LARGE(15, 768, 8, 1);

    final int layers;
    final int width;
    final int context;
    final int rows;

    Model(int layers, int width, int context, int rows) {
      this.layers = layers;
      this.width = width;
      this.context = context;
      this.rows = rows;
    }
  }

  /** fp32 weights, or bf16 ones with full or compact state. */
  enum Precision {
    F32,
    BF16,
    COMPACT
  }

  enum Mode {
    PLAIN,
    STEP_IN_BACKWARD,
    SHARDED,
    SHARD_GRADIENTS;

    boolean isSharded() {
      return this == SHARDED || this == SHARD_GRADIENTS;
    }
  }

  record Case(Model model, Precision precision, Mode mode) {}

  @Option(names = "--workers", paramLabel = "N", description = "The default is 2.")
  private int workers = 2;

  /** Runs the suite. */
  public static void main(String[] words) {
    System.exit(Runner.run(new GradientSuite(), words));
  }

  @Override
  public List<Case> cases() {
    List<Case> cases = new ArrayList<>();
    for (Mode mode : List.of(Mode.STEP_IN_BACKWARD, Mode.SHARD_GRADIENTS)) {
      cases.add(new Case(Model.SMALL, Precision.F32, mode));
      for (Precision precision : Precision.values()) {
        cases.add(new Case(Model.LARGE, precision, mode));
      }
    }
    return cases;
  }

  @Override
  public String name(Case subject) {
    return "gradients/%s/%s/%s"
        .formatted(subject.mode, subject.model, subject.precision)
        .toLowerCase(Locale.ROOT);
  }

  @Override
  public void run(List<Case> cases, Runner runner) throws IOException {
    if (workers < 1) {
      throw new IllegalArgumentException("--workers is " + workers + "; it must be at least 1");
    }
    for (Case subject : cases) {
      runner.measure(name(subject), () -> List.of(measure(subject, runner)));
    }
  }

  private Result measure(Case subject, Runner runner) throws IOException {
    boolean sharded = subject.mode.isSharded();
    int count = sharded ? workers : 1;
    try (WorkerGroup with = start(subject, subject.mode, count);
        WorkerGroup without = start(subject, sharded ? Mode.SHARDED : Mode.PLAIN, count)) {
      List<Detail> details = new ArrayList<>();
      details.add(new Detail("Peak", peakOf(with)));
      details.add(new Detail("Peak without", peakOf(without)));
      if (subject.model == Model.SMALL) {
        details.clear(); // It is less than the JVM's own variation.
      } else if (runner.wantsPeers() && subject.precision != Precision.COMPACT) {
        details.add(new Detail("PyTorch's", peerPeak(subject, count, "plain")));
        if (!sharded) {
          details.add(new Detail("PyTorch's in backward", peerPeak(subject, count, "backward")));
        }
      }
      List<Side> sides =
          List.of(
              Side.descent(with.timer("iteration")),
              new Side(Role.BASELINE, "without", without.timer("iteration")));
      for (Side side : sides) { // The hooks run too seldom to be compiled in the usual time.
        Timing _ = side.timer().time(4 * runner.rounds().warmUpSeconds());
      }
      return new Result(
          Setup.of(
              (sharded ? count + " workers" : "1 worker") + " of 1 thread",
              "peaks in bytes a parameter"),
          name(subject),
          runner.rounds().time(sides),
          details);
    }
  }

  private static WorkerGroup start(Case subject, Mode mode, int count) throws IOException {
    List<String> command =
        Remote.java(
            GradientWorker.class, subject.model.name(), subject.precision.name(), mode.name());
    command.add(1, "-Xmx64m"); // Garbage on a larger heap would hide what the tensors take.
    return new WorkerGroup(command, count, Map.of());
  }

  private static double peerPeak(Case subject, int count, String when) throws IOException {
    Model model = subject.model;
    List<String> arguments =
        List.of(
            "--layers=" + model.layers,
            "--width=" + model.width,
            "--context=" + model.context,
            "--type=" + subject.precision,
            "--step=" + when);
    List<String> command = PythonPeer.command("peers/memory_peer.py", arguments);
    try (WorkerGroup peer = new WorkerGroup(command, count, Map.of())) {
      return peakOf(peer);
    }
  }

  private static double peakOf(WorkerGroup group) throws IOException {
    return Collections.max(group.receive(Double.class));
  }
}
