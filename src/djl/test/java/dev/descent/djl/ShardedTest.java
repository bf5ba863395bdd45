package dev.descent.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.Trainer;
import ai.djl.training.initializer.XavierInitializer;
import dev.descent.Rule;
import dev.descent.contract.Fixtures;
import dev.descent.distributed.Toy;
import dev.descent.distributed.Worker;
import dev.descent.distributed.WorkerThreads;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Workers as threads, in a JVM with DJL's libtorch and without {@code descent-cuda}. */
class ShardedTest {
  private static final int SIZE = 100;
  private static final int BATCH = 6;

  /** DJL allows one gradient collector in a process at a time. */
  private static final Object COLLECTOR = new Object();

  /**
   * Two parameters, whose first weights depend on the rank. A row's loss is the mean of (w − x)².
   */
  private static final class Replica implements AutoCloseable {
    final Bowl bowl = new Bowl();
    final DescentOptimizer optimizer;
    final int rank;
    final int workers;

    Replica(Route route, Worker worker) {
      rank = worker == null ? 0 : worker.rank();
      workers = worker == null ? 1 : worker.worldSize();
      bowl.with("a", manager -> manager.create(Fixtures.gaussian(rank, SIZE)));
      bowl.with("b", manager -> manager.create(Fixtures.gaussian(10 + rank, SIZE)));
      DescentOptimizer.Builder builder = DescentOptimizer.builder(Rule.momentum(0.1)).clipNorm(0.1);
      optimizer = (worker == null ? builder : builder.shard(worker)).build();
      bowl.train(route, optimizer);
    }

    /** Only the batch's last row, and so only the last worker, reaches "b". */
    float[] train(int until) {
      for (int step = (int) optimizer.report().attemptedSteps(); step < until; step++) {
        bowl.parameters.get("b").freeze(step == 0 || step == 3);
        for (int row = BATCH * rank / workers; row < BATCH * (rank + 1) / workers; row++) {
          backward("a", step * BATCH + row);
          if (row == BATCH - 1 && bowl.parameters.get("b").requiresGradient()) {
            backward("b", step);
          }
        }
        bowl.trainer.step();
      }
      float[] all = Arrays.copyOf(bowl.values("a"), 2 * SIZE);
      System.arraycopy(bowl.values("b"), 0, all, SIZE, SIZE);
      return all;
    }

    private void backward(String name, int example) {
      synchronized (COLLECTOR) {
        bowl.backward(
            name,
            weight -> {
              NDArray x =
                  weight
                      .getManager()
                      .create(Fixtures.gaussian(100 + example, SIZE), new Shape(SIZE));
              return weight.sub(x).square().mean().mul((float) workers / BATCH);
            });
      }
    }

    @Override
    public void close() {
      bowl.close();
    }
  }

  @ParameterizedTest
  @CsvSource({"FUSED, 2", "FUSED, 3", "ATTACHED, 2"})
  void workersMatchOneOnTheCombinedBatchAndResumeExactly(
      Route route, int workers, @TempDir Path folder) {
    List<float[]> results =
        WorkerThreads.run(
            workers,
            worker -> {
              try (Replica unbroken = new Replica(route, worker);
                  Replica resumed = new Replica(route, worker)) {
                unbroken.optimizer.attach(unbroken.bowl.model);
                resumed.optimizer.attach(resumed.bowl.model);
                unbroken.train(2);
                unbroken.optimizer.save(folder);
                resumed.optimizer.load(folder);
                float[] weights = unbroken.train(6);
                assertThat(resumed.train(6)).isEqualTo(weights);
                return weights;
              }
            });
    assertThat(results).containsOnly(results.getFirst());
    try (Replica single = new Replica(route, null)) {
      Toy.assertClose(results.getFirst(), single.train(6), 1e-6);
    }
  }

  @Test
  void aTrainerSharesTheWeightsAsItInitializesTheModel() {
    List<float[]> results =
        WorkerThreads.run(
            2,
            worker -> {
              try (Network network = new Network()) {
                network.open(
                    Route.FUSED, DescentOptimizer.builder(Rule.sgd(1)).shard(worker).build());
                network.trainer.initialize(new Shape(8, 64));
                return network.weights();
              }
            });
    assertThat(results.getLast()).isEqualTo(results.getFirst());
  }

  @Test
  void aBlockThatIsAddedLaterIsSharedToo() {
    List<float[]> results =
        WorkerThreads.run(
            2,
            worker -> {
              try (Model model = Model.newInstance("growing", Device.cpu())) {
                SequentialBlock layers = new SequentialBlock().add(linear());
                model.setBlock(layers);
                var optimizer = DescentOptimizer.builder(Rule.sgd(1)).shard(worker).build();
                try (Trainer trainer = new DescentTrainer(model, Bowl.config(optimizer))) {
                  trainer.initialize(new Shape(1, 4));
                  Linear late = linear();
                  layers.add(late);
                  trainer.initialize(new Shape(1, 4));
                  return late.getParameters().get("weight").getArray().toFloatArray();
                }
              }
            });
    assertThat(results.getLast()).isEqualTo(results.getFirst());
  }

  private static Linear linear() {
    Linear layer = Linear.builder().setUnits(4).build();
    layer.setInitializer(new XavierInitializer(), Parameter.Type.WEIGHT);
    return layer;
  }

  @Test
  void aStepBeforeTheWeightsAreSharedIsRefused() {
    try (Worker worker = Worker.builder(0, 1).join();
        Network network = new Network()) {
      network.start(Route.DROP_IN, DescentOptimizer.builder(Rule.sgd(1)).shard(worker).build());
      assertThatThrownBy(() -> network.steps(1)).hasMessageContaining("attach(model) after");
    }
  }
}
