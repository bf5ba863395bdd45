package dev.descent.examples.training;

import dev.descent.Muon;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.distributed.Worker;
import dev.descent.examples.training.TrainingOptions.RuleName;
import dev.descent.pytorch.Modules;
import dev.descent.pytorch.TorchOptimizer;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.NoGradGuard;
import org.bytedeco.pytorch.ScalarTypeOptional;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorOptional;
import org.bytedeco.pytorch.global.torch;
import org.bytedeco.pytorch.global.torch.ScalarType;

/** The optimizer, and one iteration of training. With workers, all of them make each call. */
public final class Trainer implements AutoCloseable {
  /** What one iteration did. The workers' losses add up to the batch's mean, before the update. */
  public record Iteration(double loss, long optimizerNanos) {}

  private final LanguageModel model;
  private final ProcessContext process;
  private final int microBatch;
  private final TorchOptimizer optimizer;

  /** Moves the model to the device, prints the memory it will need, and builds the optimizer. */
  public Trainer(LanguageModel model, TrainingOptions options, ProcessContext process) {
    this.model = model;
    this.process = process;
    microBatch = options.microBatch;

    // Move the model first: the optimizer runs on the device where it finds the weights.
    model.to(process.device(), options.bf16 ? ScalarType.BFloat16 : ScalarType.Float, false);
    // A sum of micro-batches in bf16 would round the later ones away, so it is kept in fp32.
    // With --shard-gradients that sum is the optimizer's, which always keeps it in fp32.
    boolean accumulates =
        Math.ceilDiv(options.batch, process.worldSize()) > microBatch && !options.shardGradients;
    ScalarType gradientType = options.bf16 && !accumulates ? ScalarType.BFloat16 : ScalarType.Float;
    for (Tensor weight : Modules.namedParameters(model).values()) {
      weight.set_grad_dtype(new ScalarTypeOptional(gradientType));
    }

    TorchOptimizer.Builder builder =
        groups(model, options)
            .stages(
                stages ->
                    stages.schedule(schedule(options)).storage(options.storage).seed(options.seed));
    if (options.stepInBackward) {
      builder.stepInBackward(); // Clipping would need all the gradients before the first update.
    } else {
      builder.stages(stages -> stages.clipNorm(1).zeroGradients());
    }
    Worker worker = process.worker();
    if (worker != null) {
      builder.shard(worker);
    }
    if (options.shardGradients) {
      builder.shardGradients();
    }
    boolean freesGradients = options.shardGradients || options.stepInBackward;
    long gradientSize = freesGradients ? 0 : torch.elementSize(gradientType);
    MemoryEstimate.of(model, gradientSize, builder.stateBytes()).print(process);
    optimizer = builder.build();
  }

  private static TorchOptimizer.Builder groups(LanguageModel model, TrainingOptions options) {
    double rate = options.learningRate();
    Rule rule =
        switch (options.rule) {
          case ADAMW, MUON -> Rule.adamW(rate).withBetas(0.9, 0.95);
          case ADAFACTOR -> Rule.adafactor(rate).withT5Form();
          case SCHEDULE_FREE -> Rule.scheduleFreeAdamW(rate).withBetas(0.9, 0.95);
        };
    TorchOptimizer.Builder builder = TorchOptimizer.builder(model);
    if (options.rule == RuleName.MUON) { // For the blocks' matrices; AdamW takes the rest.
      builder.add(
          Rule.muon(rate).withRateAdjustment(Muon.RateAdjustment.MATCH_RMS_ADAMW),
          (name, weight) -> weight.dim() == 2 && model.isInBlock(name));
    }
    return builder
        .add(rule.withWeightDecay(0.1), (_, weight) -> weight.dim() >= 2)
        .add(rule.withWeightDecay(0)); // The rest: biases, and the norms' gains.
  }

  private static Schedule schedule(TrainingOptions options) {
    int warmup = options.steps / 10;
    return options.rule == RuleName.SCHEDULE_FREE
        ? Schedule.warmup(warmup)
        : Schedule.cosine(options.steps - warmup, 0.1).withWarmup(warmup);
  }

  /** Returns the optimizer, which this trainer closes. */
  public TorchOptimizer optimizer() {
    return optimizer;
  }

  /** Sums the gradients of this worker's rows, one micro-batch at a time, and takes one step. */
  public Iteration train(Tensor batch) {
    // Dividing the sum once, here, gives each token the same weight, in a short micro-batch too.
    // A sharded step takes the mean of the workers' sums, so it needs their number as a factor.
    optimizer.setGradientScale(process.worldSize() / targetCount(batch));
    double loss = totalLoss(ownRows(batch), true) / targetCount(batch);
    long start = System.nanoTime();
    optimizer.step();
    optimizer.report(); // Only for the timing: on a GPU, it waits until the step has run.
    return new Iteration(loss, System.nanoTime() - start);
  }

  /** Returns the batch's mean loss, in nats a token. The workers split its rows. */
  public double evaluate(Tensor batch) {
    try (AverageScope _ = useAverage();
        NoGradGuard _ = new NoGradGuard()) {
      return process.sum(totalLoss(ownRows(batch), false)) / targetCount(batch);
    }
  }

  /** Puts the weights back when it closes. */
  public interface AverageScope extends AutoCloseable {
    @Override
    void close();
  }

  /**
   * Tells whether the rule keeps an average of the weights. That average is the model which
   * schedule-free AdamW trains, and so the one to evaluate and to publish.
   */
  public boolean keepsAverage() {
    return optimizer.rule(0).descriptor().keepsAverage();
  }

  /** Swaps in the average of the weights, if the rule keeps one. */
  public AverageScope useAverage() {
    if (!keepsAverage()) {
      return () -> {};
    }
    optimizer.swapInAverage();
    return optimizer::swapOutAverage;
  }

  @Override
  public void close() {
    optimizer.close();
  }

  private Tensor ownRows(Tensor batch) {
    long first = batch.size(0) * process.rank() / process.worldSize();
    long end = batch.size(0) * (process.rank() + 1) / process.worldSize();
    return batch.narrow(0, first, end - first);
  }

  private double totalLoss(Tensor batch, boolean backward) {
    double sum = 0;
    for (long row = 0; row < batch.size(0); row += microBatch) {
      Tensor rows = batch.narrow(0, row, Math.min(microBatch, batch.size(0) - row));
      try (Tensor loss = summedLoss(rows.to(process.device(), ScalarType.Long))) {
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
    Tensor loss = new Tensor();
    // The scope drops Java's references to the activations, without waiting for the garbage
    // collector. Autograd keeps those that it needs, and frees each one during the backward pass.
    try (PointerScope _ = new PointerScope()) {
      long length = rows.size(1) - 1;
      Tensor logits = model.logits(rows.narrow(1, 0, length)).to(ScalarType.Float);
      loss.put( // C++'s assignment: it copies no elements.
          torch.cross_entropy_loss(
              logits.flatten(0, 1),
              rows.narrow(1, 1, length).flatten(),
              /* class weights */ new TensorOptional(),
              torch.Reduction.Sum.value,
              /* ignored target */ -100,
              /* label smoothing */ 0));
    }
    return loss;
  }

  private static double targetCount(Tensor batch) {
    return (double) batch.size(0) * (double) (batch.size(1) - 1);
  }
}
