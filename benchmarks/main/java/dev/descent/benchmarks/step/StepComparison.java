package dev.descent.benchmarks.step;

import dev.descent.Device;
import dev.descent.benchmarks.harness.Result;
import dev.descent.benchmarks.harness.Rounds;
import dev.descent.benchmarks.harness.Series;
import dev.descent.benchmarks.harness.Setup;
import dev.descent.benchmarks.harness.Side;
import dev.descent.benchmarks.harness.Side.Role;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.benchmarks.harness.Timing;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Times our step beside the memory's bandwidth and other sides. Similar cases share tensors. */
final class StepComparison {
  private final Device device;
  private final Setup setup;
  private final Rounds rounds;
  private final Meter meter;
  private @Nullable Inputs kept;

  StepComparison(Device device, int threads, Setup setup, Rounds rounds) {
    this.device = device;
    this.setup = setup;
    this.rounds = rounds;
    meter = Meter.of(device, threads);
  }

  /** Returns a case's tensors, which are those of the previous case if they fit. */
  Inputs allocate(Case subject) {
    Inputs.Layout layout = Inputs.Layout.of(subject);
    if (kept != null && !kept.layout().equals(layout)) {
      kept.close();
      kept = null;
    }
    if (kept == null) {
      kept = new Inputs(device, layout);
    }
    return kept;
  }

  /** Times a case beside the peers, and beside its baseline if it has one. */
  Result besidePeers(Case subject, List<Side> peers) {
    Case baseline = subject.baseline().orElse(null);
    if (baseline == null) {
      return time(subject, subject.variant() == Variant.OFFLOAD ? List.of() : peers);
    }
    try (Steps steps = new Steps(device, baseline, allocate(baseline))) {
      steps.warmUp(rounds.warmUpSeconds());
      List<Side> others = new ArrayList<>(peers);
      Timer timer = meter.timer(steps, baseline.burst());
      others.addFirst(new Side(Role.BASELINE, baseline.variant().label(), timer));
      return time(subject, others);
    }
  }

  private Result time(Case subject, List<Side> others) {
    try (Steps steps = new Steps(device, subject, allocate(subject))) {
      steps.warmUp(rounds.warmUpSeconds());
      long bytes = subject.floorBytes();
      Timer floor =
          seconds -> {
            double bandwidth =
                subject.variant() == Variant.OFFLOAD && meter instanceof CudaMeter gpu
                    ? gpu.linkBandwidth(bytes, seconds / 4)
                    : meter.bandwidth(steps.workingSet(), seconds / 4);
            return new Timing(1e3 * bytes / bandwidth, 0, 0);
          };
      List<Side> sides = new ArrayList<>();
      sides.add(Side.descent(meter.timer(steps, subject.burst())));
      sides.addAll(others);
      sides.add(new Side(Role.FLOOR, "bandwidth", floor));
      List<Series> series = rounds.time(sides);
      steps.verify();
      double rate = bytes / series.getFirst().median().millis() / 1e6;
      List<Result.Detail> details = List.of(new Result.Detail("GB/s", rate));
      return new Result(setup, subject.name(), series, details);
    }
  }
}
