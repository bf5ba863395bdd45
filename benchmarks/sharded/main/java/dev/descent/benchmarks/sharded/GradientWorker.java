package dev.descent.benchmarks.sharded;

import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.benchmarks.harness.Remote;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.benchmarks.sharded.GradientSuite.Mode;
import dev.descent.benchmarks.sharded.GradientSuite.Model;
import dev.descent.benchmarks.sharded.GradientSuite.Precision;
import dev.descent.distributed.Worker;
import dev.descent.examples.gpt.Gpt;
import dev.descent.pytorch.Modules;
import dev.descent.pytorch.TorchOptimizer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Scalar;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch;
import org.bytedeco.pytorch.global.torch.ScalarType;
import org.jspecify.annotations.Nullable;

/**
 * One process that trains the GPT example's model with AdamW. It first gives its peak memory in
 * bytes a parameter, and then times an iteration at each request.
 */
final class GradientWorker implements AutoCloseable {
  private static final int VOCABULARY = 256;
  private static final int STEPS_FOR_PEAK = 4;

  private final Model size;
  private final Gpt model;
  private final TorchOptimizer optimizer;

  private GradientWorker(Model size, Storage storage, Mode mode, @Nullable Worker worker) {
    this.size = size;
    model = new Gpt(new Gpt.Size(VOCABULARY, size.context, size.width, size.layers, 4), 0);
    TorchOptimizer.Builder builder =
        TorchOptimizer.builder(model).add(Rule.adamW(1e-4)).storage(storage);
    if (worker != null) {
      builder.shard(worker);
    }
    if (mode == Mode.STEP_IN_BACKWARD) {
      builder.stepInBackward();
    } else if (mode == Mode.SHARD_GRADIENTS) {
      builder.shardGradients();
    }
    optimizer = builder.build();
  }

  /** Takes the names of a {@link Model}, a {@link Precision} and a {@link Mode}. */
  public static void main(String[] arguments) throws IOException {
    Model size = Model.valueOf(arguments[0]);
    Precision precision = Precision.valueOf(arguments[1]);
    Mode mode = Mode.valueOf(arguments[2]);
    if (precision != Precision.F32) { // The model never exists in fp32, as when it is loaded.
      torch.set_default_dtype(torch.scalarTypeToTypeMeta(ScalarType.BFloat16));
    }
    Storage storage = precision == Precision.COMPACT ? Storage.COMPACT : Storage.FULL;
    try (Worker worker = mode.isSharded() ? Worker.fromEnvironment().join() : null) {
      try (GradientWorker warmUp = new GradientWorker(Model.SMALL, storage, mode, worker)) {
        warmUp.train(STEPS_FOR_PEAK); // Loads the code, which is not the model's memory.
      }
      long before = statusBytes("VmRSS");
      try (GradientWorker run = new GradientWorker(size, storage, mode, worker)) {
        run.train(STEPS_FOR_PEAK);
        Timer timer = Timer.of(() -> run.train(1));
        Remote.serve(
            (statusBytes("VmHWM") - before) / (double) run.parameters(),
            _ -> {
              if (worker != null) {
                worker.sum(0); // All start together.
              }
              return timer.time(0);
            });
      }
    }
  }

  @Override
  public void close() {
    optimizer.close();
  }

  private void train(int steps) {
    for (int step = 0; step < steps; step++) {
      try (PointerScope _ = new PointerScope()) {
        Tensor tokens = torch.arange(new Scalar((long) size.rows * size.context));
        tokens = tokens.remainder(new Scalar(VOCABULARY));
        Tensor logits = model.logits(tokens.view(size.rows, size.context));
        torch.cross_entropy_loss(logits.flatten(0, 1).to(ScalarType.Float), tokens).backward();
      }
      optimizer.step();
      optimizer.zeroGrad();
    }
  }

  private long parameters() {
    return Modules.namedParameters(model).values().stream().mapToLong(Tensor::numel).sum();
  }

  private static long statusBytes(String field) throws IOException {
    String line =
        Files.readAllLines(Path.of("/proc/self/status")).stream()
            .filter(each -> each.startsWith(field))
            .findFirst()
            .orElseThrow();
    return 1024 * Long.parseLong(line.replaceAll("\\D", ""));
  }
}
