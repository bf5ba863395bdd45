package dev.descent.dl4j;

import static dev.descent.dl4j.Fixtures.HIDDEN;
import static dev.descent.dl4j.Fixtures.IN;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.distributed.Toy;
import dev.descent.distributed.Worker;
import dev.descent.distributed.WorkerThreads;
import java.nio.file.Path;
import java.util.List;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.conf.GradientNormalization;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.layers.FrozenLayerWithBackprop;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.dataset.DataSet;

/** Workers as threads. Batches have 6 to 8 rows, so the workers' shares are often unequal. */
class ShardedTest {
  private static MultiLayerNetwork network(int seed) {
    synchronized (ShardedTest.class) { // The seed is the process's.
      return Fixtures.perceptron(Fixtures.base(Fixtures.nesterov()).seed(seed).l1(1e-3).l2(1e-2));
    }
  }

  private static FusedTraining.Builder builder(MultiLayerNetwork network) {
    return FusedTraining.builder(network).stages(stages -> stages.clipNorm(0.5));
  }

  private static void fit(MultiLayerNetwork network, int rank, int workers, int until) {
    Layer first = network.getLayer(0);
    for (int step = network.getIterationCount(); step < until; step++) {
      network.getLayers()[0] = step == 0 || step == 4 ? new FrozenLayerWithBackprop(first) : first;
      DataSet batch = Fixtures.batch(step);
      int rows = batch.numExamples();
      network.fit(batch.getRange(rows * rank / workers, rows * (rank + 1) / workers));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3})
  void workersMatchOneOnTheCombinedBatchAndResumeExactly(int workers, @TempDir Path folder) {
    MultiLayerNetwork single = network(1);
    try (FusedTraining _ = builder(single).attach()) {
      fit(single, 0, 1, 6);
    }
    List<float[]> results =
        WorkerThreads.run(
            workers,
            worker -> {
              MultiLayerNetwork unbroken = network(1 + worker.rank());
              MultiLayerNetwork resumed = network(9);
              try (FusedTraining first = builder(unbroken).shard(worker).attach();
                  FusedTraining second = builder(resumed).shard(worker).attach()) {
                fit(unbroken, worker.rank(), workers, 3);
                first.save(folder);
                second.load(folder);
                fit(unbroken, worker.rank(), workers, 6);
                fit(resumed, worker.rank(), workers, 6);
              }
              assertThat(Fixtures.weights(resumed)).isEqualTo(Fixtures.weights(unbroken));
              return Fixtures.weights(unbroken);
            });
    assertThat(results).containsOnly(results.getFirst());
    Toy.assertClose(results.getFirst(), Fixtures.weights(single), 1e-6);
  }

  @Test
  void batchNormStatisticsStayEachWorkersOwn() {
    List<MultiLayerNetwork> networks =
        WorkerThreads.run(
            2,
            worker -> {
              MultiLayerNetwork network =
                  Fixtures.network(
                      Fixtures.base(Fixtures.nesterov()),
                      Fixtures.dense(IN, HIDDEN).build(),
                      new BatchNormalization.Builder().nIn(HIDDEN).nOut(HIDDEN).build(),
                      Fixtures.output(HIDDEN).build());
              try (FusedTraining _ = builder(network).shard(worker).attach()) {
                network.fit(Fixtures.batch(worker.rank()));
              }
              return network;
            });
    assertThat(networks.getLast().getParam("1_gamma"))
        .isEqualTo(networks.getFirst().getParam("1_gamma"));
    assertThat(networks.getLast().getParam("1_mean"))
        .isNotEqualTo(networks.getFirst().getParam("1_mean"));
  }

  @Test
  void aFrozenLayerWithAnotherUpdaterStartsFromWorkerZerosWeights() {
    List<float[]> results =
        WorkerThreads.run(
            2,
            worker -> {
              MultiLayerNetwork network =
                  Fixtures.network(
                      Fixtures.base(Fixtures.nesterov()),
                      Fixtures.dense(IN, HIDDEN).updater(Fixtures.stockNesterov()).build(),
                      Fixtures.output(HIDDEN).build());
              network.params().addi(worker.rank());
              network.getLayers()[0] = new FrozenLayerWithBackprop(network.getLayer(0));
              try (FusedTraining training = builder(network).shard(worker).attach()) {
                network.fit(Fixtures.batch(worker.rank()));
                assertThat(training.report().learningRates()).hasSize(1);
              }
              return Fixtures.weights(network);
            });
    assertThat(results.getLast()).isEqualTo(results.getFirst());
  }

  @Test
  void aStepThatOneWorkerCannotTakeOrLeavesOutIsRefusedOnAll() {
    WorkerThreads.run(
        2,
        worker -> {
          MultiLayerNetwork network = network(1);
          try (FusedTraining training = builder(network).shard(worker).attach()) {
            if (worker.rank() == 0) {
              assertThatThrownBy(() -> training.step(8)).hasMessageContaining("has a gradient");
              assertThatThrownBy(() -> worker.sum(0.25)).hasMessageContaining("the same calls");
            } else {
              Runnable fit = () -> network.fit(Fixtures.batch(0));
              assertThatThrownBy(fit::run).hasMessageContaining("has a gradient");
              assertThatThrownBy(fit::run).hasMessageContaining("the same calls");
            }
            network.fit(Fixtures.batch(0));
            return assertThat(training.report().steps()).isEqualTo(1);
          }
        });
  }

  @Test
  void aLayersOwnGradientNormalizationIsRefused() {
    MultiLayerNetwork network =
        Fixtures.perceptron(
            Fixtures.base(Fixtures.nesterov())
                .gradientNormalization(GradientNormalization.ClipL2PerLayer));
    try (Worker worker = Worker.builder(0, 1).join()) {
      assertThatIllegalArgumentException()
          .isThrownBy(builder(network).shard(worker)::attach)
          .withMessageContaining("gradientNormalization cannot be sharded");
    }
  }
}
