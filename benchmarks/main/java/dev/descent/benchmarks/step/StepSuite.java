package dev.descent.benchmarks.step;

import dev.descent.Device;
import dev.descent.DeviceException;
import dev.descent.benchmarks.harness.Processor;
import dev.descent.benchmarks.harness.PythonPeer;
import dev.descent.benchmarks.harness.Result;
import dev.descent.benchmarks.harness.Rounds;
import dev.descent.benchmarks.harness.Runner;
import dev.descent.benchmarks.harness.Setup;
import dev.descent.benchmarks.harness.Side;
import dev.descent.benchmarks.harness.Suite;
import dev.descent.benchmarks.harness.Workload;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** The optimizers' steps. */
@Command(
    name = "benchmarks/run [steps]",
    description = "Times each optimizer's step beside PyTorch's, which runs in $PYTHON or python3.",
    footer =
        "%nThe other suites are solvers, checkpoints, djl, dl4j, pytorch and sharded. benchmarks/run jmh times Descent alone.")
public final class StepSuite implements Suite<Case> {
  @Option(names = "--device", paramLabel = "cpu|cuda", description = "The default is cpu.")
  private Processor processor = Processor.CPU;

  @Option(names = "--threads", paramLabel = "N", description = "For each side; all by default.")
  private int threads = Runtime.getRuntime().availableProcessors();

  @Option(
      names = "--compile",
      paramLabel = "SECONDS",
      description = "Adds torch.compile, with this long to compile each case.")
  private int compileSeconds;

  /** Runs the suite. */
  public static void main(String[] words) {
    System.exit(Runner.run(new StepSuite(), words));
  }

  @Override
  public List<Case> cases() {
    return isEmulated() ? Catalog.rehearsal() : Catalog.all(processor == Processor.CUDA);
  }

  @Override
  public String name(Case subject) {
    return subject.name();
  }

  @Override
  public void run(List<Case> cases, Runner runner) throws IOException {
    try (Device device = processor.open(threads)) {
      if (isEmulator(device)) {
        rehearse(device, cases, runner);
      } else {
        besidePyTorch(device, cases, runner);
      }
    }
  }

  private void besidePyTorch(Device device, List<Case> cases, Runner runner) throws IOException {
    // torch.compile gets a process of its own, which can be stopped when it takes too long.
    try (PythonPeer eager = startPyTorch(runner);
        PythonPeer compiled = compileSeconds > 0 ? startPyTorch(runner) : null) {
      Setup setup = Setup.of(device, eager.about());
      StepComparison comparison = new StepComparison(device, threads, setup, runner.rounds());
      Workload previous = cases.getFirst().workload();
      for (Case subject : cases) {
        boolean trim = !subject.workload().equals(previous);
        previous = subject.workload();
        runner.measure(
            subject.name(),
            () -> {
              eager.release(trim);
              comparison.allocate(subject); // This frees the previous case's tensors.
              List<Side> peers = new ArrayList<>(eager.prepare(request(subject, false)));
              if (compiled != null) {
                compiled.release(trim);
                peers.addAll(compiled.prepare(request(subject, true), compileSeconds));
              }
              return List.of(comparison.besidePeers(subject, peers));
            });
      }
    }
  }

  private PythonPeer startPyTorch(Runner runner) {
    return runner.startPeer("step_peer", processor.label(), String.valueOf(threads));
  }

  private static Map<String, Object> request(Case subject, boolean compiled) {
    return Map.ofEntries(
        Map.entry("rule", subject.method().label()),
        Map.entry("variant", subject.variant().label()),
        Map.entry("shapes", subject.workload().shapes()),
        Map.entry("offset", subject.workload().offset()),
        Map.entry("rows", Variant.ROWS),
        Map.entry("batches", Variant.BATCHES),
        Map.entry("burst", subject.burst()),
        Map.entry("compiled", compiled));
  }

  /** Runs the code that would time a GPU, and discards what it measures. */
  private static void rehearse(Device device, List<Case> cases, Runner runner) throws IOException {
    System.out.println(device + ": a rehearsal on a small tensor. No time is shown or saved.");
    StepComparison comparison =
        new StepComparison(device, 1, Setup.of(device, ""), new Rounds(0, 0.02, 1, 1));
    for (Case subject : cases) {
      runner.measure(
          subject.name(),
          () -> {
            Result _ = comparison.besidePeers(subject, List.of());
            return List.of();
          });
    }
  }

  private boolean isEmulated() {
    try (Device device = processor.open(threads)) {
      return isEmulator(device);
    } catch (DeviceException noGpu) {
      return false; // The cases can still be listed. Running them reports the cause.
    }
  }

  static boolean isEmulator(Device device) {
    return device.toString().contains("emulator");
  }
}
