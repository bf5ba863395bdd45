package dev.descent.benchmarks.sharded;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import dev.descent.distributed.ShardedOptimizer;
import dev.descent.distributed.Worker;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** One worker on one thread, which prints a line for sharded_contest.py for each workload. */
public final class ShardedStep {
  private static final int FEWEST_STEPS = 3;

  private ShardedStep() {}

  /** Takes the seconds to time for, then each workload's type and lengths, as in F32:5,7. */
  public static void main(String[] arguments) {
    double seconds = Double.parseDouble(arguments[0]);
    try (Worker worker = Worker.fromEnvironment().join()) {
      for (String workload : List.of(arguments).subList(1, arguments.length)) {
        try (Device device = Device.cpu(1);
            ShardedOptimizer optimizer = worker.shard(builder(device, workload))) {
          medianMillis(worker, optimizer, 2 * seconds); // The JIT has no idle core to work on.
          double millis = medianMillis(worker, optimizer, seconds);
          System.out.printf(Locale.ROOT, "%nresult %f %d%n", millis, optimizer.stateBytes());
        }
      }
    }
  }

  private static Optimizer.Builder builder(Device device, String workload) {
    String[] fields = workload.split(":", -1);
    DType type = DType.valueOf(fields[0]);
    List<Parameter> parameters = new ArrayList<>();
    for (String text : fields[1].split(",", -1)) {
      long length = Long.parseLong(text);
      parameters.add(
          new Parameter(
              "p" + parameters.size(), filled(device, type, length), filled(device, type, length)));
    }
    return Optimizer.builder(device).add(Rule.adamW(1e-3), parameters);
  }

  /** Every element is 0.0115, as on the peer's side. */
  private static Tensor filled(Device device, DType type, long length) {
    Tensor tensor = device.allocate(type, length);
    tensor.segment().fill((byte) 0x3c);
    return tensor;
  }

  /** Steps until the workers' mean time has passed, so that all stop together. */
  private static double medianMillis(Worker worker, Optimizer optimizer, double seconds) {
    List<Double> times = new ArrayList<>();
    double total = 0;
    while (worker.sum(total) / worker.worldSize() < 1000 * seconds || times.size() < FEWEST_STEPS) {
      long start = System.nanoTime();
      optimizer.step();
      times.add((System.nanoTime() - start) / 1e6);
      total += times.getLast();
    }
    times.sort(null);
    return times.get(times.size() / 2);
  }
}
