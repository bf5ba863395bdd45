package dev.descent.pytorch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.Rule;
import dev.descent.distributed.Worker;
import dev.descent.distributed.WorkerThreads;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorVector;
import org.bytedeco.pytorch.global.torch;
import org.bytedeco.pytorch.global.torch.ScalarType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** ZeRO stage 2 beside stage 1, with workers as threads. */
class ShardGradientsTest {
  @Test
  void oneMicroBatchHasTheSameBitsAndSeveralAddUp(@TempDir Path folder) {
    WorkerThreads.run(
        2,
        worker -> {
          try (DeepModel kept = new DeepModel(ScalarType.Float);
              DeepModel freed = new DeepModel(ScalarType.Float);
              TorchOptimizer plain = builder(kept, worker).build();
              TorchOptimizer sharded = builder(freed, worker).shardGradients().build()) {
            for (int step = 0; step < 3; step++) {
              int batch = 2 * step + worker.rank();
              kept.get("frozen").set_requires_grad(step == 2);
              freed.get("frozen").set_requires_grad(step == 2);
              kept.backward(batch);
              plain.step();
              freed.backward(batch);
              assertThat(freed.layersWithGradients()).isLessThan(DeepModel.LAYERS / 2);
              sharded.step();
              assertThat(freed.layersWithGradients()).isZero();
              assertThat(freed.distanceTo(kept)).isZero();
              assertThat(sharded.report().gradientNorm()).isEqualTo(plain.report().gradientNorm());
            }
            sharded.save(folder);
            plain.load(folder);
            freed.backward(99);
            sharded.zeroGrad();
            // Worker 1 has a micro-batch fewer.
            for (int batch = worker.rank(); batch < 5; batch += 2) {
              kept.backward(batch);
              freed.backwardWithCheckpoint(batch);
              freed.differentiate(); // It runs the hooks, and must change nothing.
            }
            plain.step();
            sharded.step();
            assertThat(sharded.stepCount("unused")).isZero();
            return assertThat(freed.distanceTo(kept)).isLessThan(1e-6);
          }
        });
  }

  @Test
  void editingFreedGradientsOnOneWorkerThrowsOnAllUntilTheyAreDropped() {
    Consumer<DeepModel> clip = model -> torch.clip_grad_norm_(model.parameters(), 1e9);
    Consumer<DeepModel> replace =
        model ->
            model.weights.values().stream()
                .filter(weight -> weight.grad().defined())
                .forEach(weight -> weight.mutable_grad().put(weight.grad().neg()));
    Consumer<DeepModel> drop = DeepModel::dropGradients;
    Consumer<DeepModel> differentiate = DeepModel::differentiate;
    Consumer<DeepModel> microBatch = model -> model.backward(1);
    WorkerThreads.run(
        2,
        worker -> {
          try (DeepModel model = new DeepModel(ScalarType.Float);
              TorchOptimizer optimizer = builder(model, worker).shardGradients().build()) {
            for (Consumer<DeepModel> edit :
                List.of(
                    clip,
                    replace,
                    clip.andThen(microBatch),
                    drop.andThen(microBatch),
                    differentiate.andThen(clip))) {
              model.backward(0);
              if (worker.rank() == 1) {
                edit.accept(model);
              }
              assertThatThrownBy(optimizer::step)
                  .hasMessageContainingAll("clip_grad_norm_", "shardGradients()", "clipNorm");
              assertThatThrownBy(optimizer::step).hasMessageContaining("zeroGrad()");
              optimizer.zeroGrad();
            }
            model.backward(0);
            optimizer.step();
            return assertThat(optimizer.report().steps()).isEqualTo(1);
          }
        });
  }

  @Test
  void anEditIsNoticedAlthoughEachPassEndsWithTheSmallestGradient() {
    Tensor first = torch.ones(1).requires_grad_();
    Tensor second = torch.ones(3).requires_grad_();
    WorkerThreads.run(
        1,
        worker -> {
          try (TorchOptimizer optimizer =
              TorchOptimizer.builder(Map.of("first", first, "second", second))
                  .add(Rule.sgd(1))
                  .shard(worker)
                  .shardGradients()
                  .build()) {
            first.exp().mul(second).sum().backward();
            first.exp().mul(second).sum().backward();
            torch.clip_grad_norm_(new TensorVector(first, second), 1e9);
            return assertThatThrownBy(optimizer::step).hasMessageContaining("clip_grad_norm_");
          }
        });
  }

  @Test
  void needsWorkers() {
    assertThatIllegalArgumentException()
        .isThrownBy(
            TorchOptimizer.builder(new Model().module).add(Rule.sgd(1)).shardGradients()::build)
        .withMessageContaining("shard(worker)");
  }

  /** The norm is always above the limit, so each step moves the weights by about 1. */
  private static TorchOptimizer.Builder builder(DeepModel model, Worker worker) {
    return TorchOptimizer.builder(model.weights)
        .add(Rule.momentum(1000))
        .clipNorm(1e-3)
        .zeroGradients()
        .shard(worker);
  }
}
