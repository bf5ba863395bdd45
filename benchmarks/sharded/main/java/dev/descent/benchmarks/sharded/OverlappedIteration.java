package dev.descent.benchmarks.sharded;

import dev.descent.Rule;
import dev.descent.distributed.Worker;
import dev.descent.examples.gpt.Gpt;
import dev.descent.pytorch.TorchOptimizer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.ToDoubleFunction;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch;

/**
 * One worker that trains the GPT example's model with overlap off and on in turn. It prints a line
 * for sharded_contest.py: the model's elements, and the median milliseconds of a plain backward
 * pass, of the reduction after it, and of an overlapped backward pass with its reduction.
 */
public final class OverlappedIteration {
  /** The optimizer overlaps from its third step on, and the JIT needs a few more. */
  private static final int WARM_UP = 3;

  private final Worker worker;
  private final Gpt model;
  private final Tensor tokens;
  private final TorchOptimizer optimizer;
  private long reductionEnd;

  private record Times(double backward, double reduction) {}

  private OverlappedIteration(Worker worker, Gpt.Size size, int rows) {
    this.worker = worker;
    model = new Gpt(size, 0);
    tokens = Tensor.create(new long[rows * size.context()]).view(rows, size.context());
    optimizer =
        TorchOptimizer.builder(model)
            .add(Rule.adamW(1e-4))
            // The norm's hook is the first thing that runs once the gradients are summed.
            .stages(s -> s.zeroGradients().reduceNorm((_, _) -> reductionEnd = System.nanoTime()))
            .shard(worker)
            .build();
  }

  /** Takes the iterations to time of each kind, the layers, width, context, and rows a worker. */
  public static void main(String[] arguments) {
    int[] numbers = Arrays.stream(arguments).mapToInt(Integer::parseInt).toArray();
    Gpt.Size size = new Gpt.Size(256, numbers[3], numbers[2], numbers[1], 4);
    try (Worker worker = Worker.fromEnvironment().join()) {
      new OverlappedIteration(worker, size, numbers[4]).report(numbers[0]);
    }
  }

  private void report(int iterations) {
    List<Times> plain = new ArrayList<>();
    List<Times> overlapped = new ArrayList<>();
    for (int i = 0; i < WARM_UP; i++) {
      var _ = iterate(true);
    }
    for (int i = 0; i < iterations; i++) {
      plain.add(iterate(false));
      overlapped.add(iterate(true));
    }
    optimizer.close();
    System.out.printf(
        Locale.ROOT,
        "%nresult %d %f %f %f%n",
        Arrays.stream(model.parameters().get()).mapToLong(Tensor::numel).sum(),
        median(plain, Times::backward),
        median(plain, Times::reduction),
        median(overlapped, times -> times.backward() + times.reduction()));
  }

  private Times iterate(boolean overlaps) {
    optimizer.setOverlap(overlaps);
    try (PointerScope _ = new PointerScope()) {
      Tensor loss = torch.logsumexp(model.logits(tokens), 2).mean();
      worker.sum(0); // All start together.
      long start = System.nanoTime();
      loss.backward();
      long backwardEnd = System.nanoTime();
      optimizer.step();
      return new Times((backwardEnd - start) / 1e6, (reductionEnd - backwardEnd) / 1e6);
    }
  }

  private static double median(List<Times> all, ToDoubleFunction<Times> figure) {
    return all.stream().mapToDouble(figure).sorted().toArray()[all.size() / 2];
  }
}
