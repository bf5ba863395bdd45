package dev.descent.pytorch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.Rule;
import dev.descent.distributed.Worker;
import dev.descent.distributed.WorkerThreads;
import java.nio.file.Path;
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
            for (int batch = worker.rank(); batch < 6; batch += 2) {
              kept.backward(batch);
              freed.backward(batch);
            }
            plain.step();
            sharded.step();
            assertThat(sharded.stepCount("unused")).isZero();
            return assertThat(freed.distanceTo(kept)).isLessThan(1e-6);
          }
        });
  }

  @Test
  void editingFreedGradientsOnOneWorkerThrowsOnAll() {
    WorkerThreads.run(
        2,
        worker -> {
          try (DeepModel model = new DeepModel(ScalarType.Float);
              TorchOptimizer optimizer = builder(model, worker).shardGradients().build()) {
            model.backward(0);
            if (worker.rank() == 1) {
              torch.clip_grad_norm_(model.parameters(), 1e9);
            }
            assertThatThrownBy(optimizer::step)
                .hasMessageContainingAll("clip_grad_norm_", "shardGradients()", "clipNorm");
            optimizer.zeroGrad();
            model.backward(0);
            optimizer.step();
            return assertThat(optimizer.report().steps()).isEqualTo(1);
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
