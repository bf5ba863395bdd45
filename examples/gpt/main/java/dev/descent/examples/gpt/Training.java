package dev.descent.examples.gpt;

import dev.descent.Muon;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.distributed.Worker;
import dev.descent.pytorch.TorchOptimizer;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Device;
import org.bytedeco.pytorch.NoGradGuard;
import org.bytedeco.pytorch.ScalarTypeOptional;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorOptional;
import org.bytedeco.pytorch.global.torch;
import org.bytedeco.pytorch.global.torch.ScalarType;
import org.jspecify.annotations.Nullable;

/** The optimizer, and one iteration of training. */
final class Training implements AutoCloseable {
  /** What one iteration did. The workers' losses add up to the batch's mean, before the update. */
  record Iteration(double loss, long optimizerNanos) {}

  private final Gpt model;
  private final Device device;
  private final int microBatch;
  private final int rank;
  private final int workers;
  private final TorchOptimizer optimizer;

  Training(Gpt model, Device device, Options options, @Nullable Worker worker) {
    this.model = model;
    this.device = device;
    microBatch = options.microBatch;
    rank = worker == null ? 0 : worker.rank();
    workers = worker == null ? 1 : worker.worldSize();

    // Move the model first: the optimizer runs on the device where it finds the weights.
    model.to(device, options.bf16 ? ScalarType.BFloat16 : ScalarType.Float, false);
    for (Tensor weight : model.parameters().get()) {
      // A sum of micro-batches in bf16 would round the later ones away.
      weight.set_grad_dtype(new ScalarTypeOptional(ScalarType.Float));
    }

    int warmup = options.steps / 10;
    Schedule schedule =
        options.rule == Options.RuleName.SCHEDULE_FREE
            ? Schedule.warmup(warmup)
            : Schedule.cosine(options.steps - warmup, 0.1).withWarmup(warmup);
    TorchOptimizer.Builder builder =
        groups(model, options)
            .stages(
                stages ->
                    stages
                        .clipNorm(1)
                        .schedule(schedule)
                        .storage(options.storage)
                        .seed(options.seed)
                        .zeroGradients());
    optimizer = (worker == null ? builder : builder.shard(worker)).build();
  }

  private static TorchOptimizer.Builder groups(Gpt model, Options options) {
    double rate = options.learningRate();
    Rule rule =
        switch (options.rule) {
          case ADAMW, MUON -> Rule.adamW(rate).withBetas(0.9, 0.95);
          case ADAFACTOR -> Rule.adafactor(rate).withT5Form();
          case SCHEDULE_FREE -> Rule.scheduleFreeAdamW(rate).withBetas(0.9, 0.95);
        };
    TorchOptimizer.Builder builder = TorchOptimizer.builder(model);
    if (options.rule == Options.RuleName.MUON) { // For the blocks' matrices; AdamW takes the rest.
      builder.add(
          Rule.muon(rate).withRateAdjustment(Muon.RateAdjustment.MATCH_RMS_ADAMW),
          (name, weight) -> weight.dim() == 2 && name.startsWith("block"));
    }
    return builder
        .add(rule.withWeightDecay(0.1), (_, weight) -> weight.dim() >= 2)
        .add(rule.withWeightDecay(0)); // The rest: biases, and the layer norms' gains.
  }

  TorchOptimizer optimizer() {
    return optimizer;
  }

  /** Sums the gradients of this worker's rows, one micro-batch at a time, and takes one step. */
  Iteration train(Tensor batch) {
    long first = batch.size(0) * rank / workers;
    long end = batch.size(0) * (rank + 1) / workers;
    double loss =
        totalLoss(batch.narrow(0, first, end - first), true) / (double) targetCount(batch);
    long start = System.nanoTime();
    // Dividing the sum once, here, gives each token the same weight, in a short micro-batch too.
    // A sharded step takes the mean of the workers' sums, so it needs their number as a factor.
    optimizer.setGradientScale((double) workers / (double) targetCount(batch));
    optimizer.step();
    optimizer.report(); // Only for the timing: on a GPU, it waits until the step has run.
    return new Iteration(loss, System.nanoTime() - start);
  }

  /** Returns the batch's mean loss, in nats a token. */
  double evaluate(Tensor batch) {
    boolean averages = optimizer.rule(0).descriptor().keepsAverage();
    if (averages) {
      optimizer.swapInAverage(); // The model that schedule-free AdamW trains is its average.
    }
    try (NoGradGuard _ = new NoGradGuard()) {
      return totalLoss(batch, false) / (double) targetCount(batch);
    } finally {
      if (averages) {
        optimizer.swapOutAverage();
      }
    }
  }

  @Override
  public void close() {
    optimizer.close();
  }

  private double totalLoss(Tensor batch, boolean backward) {
    double sum = 0;
    for (long row = 0; row < batch.size(0); row += microBatch) {
      // The scope frees the activations as it closes, without waiting for the garbage collector.
      try (PointerScope _ = new PointerScope()) {
        Tensor rows = batch.narrow(0, row, Math.min(microBatch, batch.size(0) - row));
        Tensor loss = summedLoss(rows.to(device, ScalarType.Long));
        if (backward) {
          optimizer.setOverlap(row + microBatch >= batch.size(0)); // Only the last pass sends.
          loss.backward();
        }
        sum += loss.item_double();
      }
    }
    return sum;
  }

  private Tensor summedLoss(Tensor rows) {
    long length = rows.size(1) - 1;
    Tensor logits = model.logits(rows.narrow(1, 0, length)).to(ScalarType.Float);
    return torch.cross_entropy_loss(
        logits.flatten(0, 1),
        rows.narrow(1, 1, length).flatten(),
        /* class weights */ new TensorOptional(),
        torch.Reduction.Sum.value,
        /* ignored target */ -100,
        /* label smoothing */ 0);
  }

  private static long targetCount(Tensor batch) {
    return batch.size(0) * (batch.size(1) - 1);
  }
}
