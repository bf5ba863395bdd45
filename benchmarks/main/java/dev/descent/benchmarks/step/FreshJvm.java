package dev.descent.benchmarks.step;

import dev.descent.Device;
import dev.descent.benchmarks.harness.Deadline;
import dev.descent.benchmarks.harness.Remote;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.benchmarks.harness.Timing;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** A JVM like this one that runs a single case: first from cold, and then at each request. */
final class FreshJvm implements AutoCloseable {
  private static final double COLD_SECONDS = 3;
  private static final int FEWEST_COLD_STEPS = 40;

  private final Remote remote;
  private final ColdStart coldStart;

  FreshJvm(Case subject, boolean cuda, int threads) throws IOException {
    List<String> command =
        Remote.java(FreshJvm.class, subject.name(), String.valueOf(cuda), String.valueOf(threads));
    remote = new Remote(command, Map.of());
    coldStart = remote.receive(ColdStart.class, Remote.TIMEOUT_SECONDS);
  }

  ColdStart coldStart() {
    return coldStart;
  }

  Timer timer() {
    return remote.timer("step");
  }

  @Override
  public void close() {
    remote.close();
  }

  /** Serves the case that the arguments name. */
  public static void main(String[] arguments) throws IOException {
    boolean cuda = Boolean.parseBoolean(arguments[1]);
    int threads = Integer.parseInt(arguments[2]);
    Case subject =
        Catalog.all(cuda).stream()
            .filter(c -> c.name().equals(arguments[0]))
            .findAny()
            .orElseThrow();
    try (Device device = cuda ? Device.cuda(0) : Device.cpu(threads)) {
      Inputs inputs = new Inputs(device, Inputs.Layout.of(subject));
      long began = System.nanoTime();
      Steps steps = new Steps(device, subject, inputs);
      double buildMillis = (System.nanoTime() - began) / 1e6;
      ColdStart coldStart = new ColdStart(buildMillis, firstSteps(device, steps));
      Timer timer = Meter.of(device, threads).timer(steps, subject.burst());
      Remote.serve(coldStart, request -> timer.time(request.get("seconds").asDouble()));
    }
  }

  private static List<Timing> firstSteps(Device device, Steps steps) {
    List<Timing> timings = new ArrayList<>();
    Deadline deadline = Deadline.in(COLD_SECONDS);
    while (timings.size() < FEWEST_COLD_STEPS || !deadline.passed()) {
      steps.prepare();
      long began = System.nanoTime();
      steps.run();
      device.synchronize();
      timings.add(Timing.ofNanos(System.nanoTime() - began));
    }
    return timings;
  }
}
