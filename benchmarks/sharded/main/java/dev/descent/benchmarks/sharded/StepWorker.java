package dev.descent.benchmarks.sharded;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import dev.descent.benchmarks.harness.Remote;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.distributed.ShardedOptimizer;
import dev.descent.distributed.Worker;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** One worker that first gives the bytes that it holds, and then times a step at each request. */
final class StepWorker {
  private StepWorker() {}

  /** Takes the tensors' type, and their lengths between commas. */
  public static void main(String[] arguments) throws IOException {
    DType type = DType.valueOf(arguments[0]);
    try (Worker worker = Worker.fromEnvironment().join();
        Device device = Device.cpu(1);
        ShardedOptimizer optimizer = worker.shard(builder(device, type, arguments[1]))) {
      Timer timer = Timer.of(optimizer::step);
      Remote.serve(
          optimizer.stateBytes(),
          _ -> {
            worker.sum(0); // All start together.
            return timer.time(0);
          });
    }
  }

  private static Optimizer.Builder builder(Device device, DType type, String lengths) {
    List<Parameter> parameters = new ArrayList<>();
    for (String text : lengths.split(",", -1)) {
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
}
