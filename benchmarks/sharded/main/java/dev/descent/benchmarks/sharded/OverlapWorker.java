package dev.descent.benchmarks.sharded;

import dev.descent.Rule;
import dev.descent.benchmarks.harness.Remote;
import dev.descent.benchmarks.harness.Timing;
import dev.descent.distributed.Worker;
import dev.descent.examples.gpt.Gpt;
import dev.descent.pytorch.Modules;
import dev.descent.pytorch.TorchOptimizer;
import java.io.IOException;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch;

/**
 * One worker that trains the GPT example's model. It first gives the model's elements, and then
 * times a part of an iteration at each request.
 */
final class OverlapWorker {
  /** What a request can time. */
  enum Part {
    BACKWARD,
    /** The backward pass, and then the reduction of the gradients. */
    SEQUENTIAL,
    /** Both at once. */
    OVERLAPPED
  }

  /** The optimizer overlaps from its third step on. */
  private static final int WARM_UP_STEPS = 3;

  private final Worker worker;
  private final Gpt model;
  private final Tensor tokens;
  private final TorchOptimizer optimizer;
  private long reductionEnd;

  private OverlapWorker(Worker worker, GptCase size) {
    this.worker = worker;
    model = new Gpt(new Gpt.Size(256, size.context, size.width, size.layers, 4), 0);
    tokens = Tensor.create(new long[size.rows * size.context]).view(size.rows, size.context);
    optimizer =
        TorchOptimizer.builder(model)
            .add(Rule.adamW(1e-4))
            // The norm's hook is the first thing that runs once the gradients are summed.
            .stages(s -> s.zeroGradients().reduceNorm((_, _) -> reductionEnd = System.nanoTime()))
            .shard(worker)
            .build();
  }

  public static void main(String[] arguments) throws IOException {
    try (Worker worker = Worker.fromEnvironment().join()) {
      new OverlapWorker(worker, GptCase.LARGE).serve();
    }
  }

  private void serve() throws IOException {
    try (optimizer) {
      for (int i = 0; i < WARM_UP_STEPS; i++) {
        Timing _ = time(Part.OVERLAPPED);
      }
      long elements =
          Modules.namedParameters(model).values().stream().mapToLong(Tensor::numel).sum();
      Remote.serve(elements, request -> time(Part.valueOf(request.get("path").asText())));
    }
  }

  private Timing time(Part part) {
    optimizer.setOverlap(part == Part.OVERLAPPED);
    try (PointerScope _ = new PointerScope()) {
      Tensor loss = torch.logsumexp(model.logits(tokens), 2).mean();
      worker.sum(0); // All start together.
      long start = System.nanoTime();
      loss.backward();
      long backwardEnd = System.nanoTime();
      optimizer.step();
      return Timing.ofNanos((part == Part.BACKWARD ? backwardEnd : reductionEnd) - start);
    }
  }
}
