package dev.descent.distributed;

import static dev.descent.DType.BF16;
import static dev.descent.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.Device;
import dev.descent.LoadOptions;
import dev.descent.ModelTensor;
import dev.descent.Optimizer;
import dev.descent.Rule;
import dev.descent.SaveOptions;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.contract.Fixtures;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.function.BiConsumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Weights alone, and the model's buffers, when the state is sharded. */
class WeightsTest {
  private static final SaveOptions MASTERS = SaveOptions.DEFAULT.withType(F32);
  private static final String SINGLE = "model.safetensors";

  @TempDir Path root;

  @ParameterizedTest
  @ValueSource(ints = {2, 3})
  void workersLoadTrainAndSaveTheBitsOfOneOptimizer(int workers) {
    try (Device device = Device.cpu(1)) {
      builder(device, new Toy(device, F32, 7)).build().saveWeights(root.resolve("start"));
      Toy toy = new Toy(device, BF16, 0);
      fineTune(builder(device, toy).build(), toy, root.resolve("plain"));
    }
    run(
        workers,
        (worker, device) -> {
          Toy toy = new Toy(device, BF16, 0);
          try (Optimizer optimizer = worker.shard(builder(device, toy))) {
            train(optimizer, toy, 1); // An earlier run, of which nothing may be left.
            optimizer.setGradientScale(0.003);
            fineTune(optimizer, toy, root.resolve("sharded"));
            optimizer.save(root.resolve("checkpoint"));
          }
        });
    for (String kind : List.of("weights", "masters", "average")) {
      assertThat(root.resolve("sharded", kind, SINGLE))
          .hasSameBinaryContentAs(root.resolve("plain", kind, SINGLE));
    }
    try (Device device = Device.cpu(1)) {
      Optimizer other =
          Optimizer.builder(device).add(Rule.lion(1), new Toy(device, F32, 0).parameters()).build();
      for (String kind : List.of("masters", "average")) {
        LoadOptions options = LoadOptions.DEFAULT;
        other.loadWeights(
            root.resolve("checkpoint"), kind.equals("average") ? options.withAverage() : options);
        other.saveWeights(root.resolve("joined"));
        assertThat(root.resolve("joined", SINGLE))
            .hasSameBinaryContentAs(root.resolve("plain", kind, SINGLE));
      }
    }
  }

  @Test
  void aRefusalOnOneWorkerReachesAllAndChangesNothing() {
    run(
        2,
        (worker, device) -> {
          Toy toy = new Toy(device, BF16, 0);
          try (Optimizer optimizer = worker.shard(builder(device, toy))) {
            optimizer.saveWeights(root);
            train(optimizer, toy, 1);
            float[] trained = toy.weights();
            boolean second = worker.rank() == 1;
            assertThatThrownBy(() -> optimizer.loadWeights(second ? root.resolve("none") : root))
                .hasMessageContaining("none");
            LoadOptions skipping = LoadOptions.DEFAULT.withSkipped(n -> second && n.equals("p3"));
            assertThatThrownBy(() -> optimizer.loadWeights(root, skipping))
                .hasMessageContaining("p3");
            assertThatThrownBy(() -> optimizer.saveWeights(root.resolve(SINGLE), MASTERS))
                .hasMessageContaining("Cannot save");
            assertThat(toy.weights()).isEqualTo(trained);
            train(optimizer, toy, 2);
            if (second) {
              Tensor piece = optimizer.state("p4").get("average");
              piece.copyFrom(Fixtures.filled((int) piece.size(), Float.NaN));
            }
            assertThatThrownBy(() -> optimizer.saveWeights(root, MASTERS.withAverage()))
                .hasMessageContaining("'p4' holds a NaN");
            optimizer.loadWeights(root);
            assertThat(toy.weights()).isEqualTo(new Toy(device, BF16, 0).weights());
          }
        });
  }

  @Test
  void eachWorkerResumesWithItsOwnBuffers() {
    for (int workers : new int[] {2, 3}) {
      run(
          workers,
          (worker, device) -> {
            Tensor mean = Fixtures.tensor(device, F32, new float[] {10 + worker.rank()});
            try (Optimizer optimizer = worker.shard(builder(device, new Toy(device, F32, 0)))) {
              optimizer.setModelTensors(List.of(ModelTensor.buffer("mean", mean)));
              if (workers == 2) {
                optimizer.save(root);
              }
              mean.copyFrom(new float[1]);
              optimizer.load(root);
              assertThat(mean.toFloatArray()).containsExactly(10 + worker.rank() % 2);
            }
          });
    }
  }

  /** Two workers of Descent 0.2.0 saved it after five steps, with Adafactor added second. */
  @Test
  void aFolderOfFormat2ContinuesInOneOptimizer() {
    Path saved = Path.of("test/resources/version2");
    try (Device device = Device.cpu(1)) {
      Toy resumed = new Toy(device, BF16, 0);
      Optimizer optimizer = compactAndFactored(device, resumed);
      assertThat(optimizer.load(saved).get("weights"))
          .isEqualTo(Integer.toString(Arrays.hashCode(resumed.weights())));
      train(optimizer, resumed, 7);
      Toy unbroken = new Toy(device, BF16, 0);
      train(compactAndFactored(device, unbroken), unbroken, 7);
      assertThat(resumed.weights()).isEqualTo(unbroken.weights());
      assertThat(optimizer.loadMatching(saved).missing()).isEmpty();
    }
  }

  private static Optimizer compactAndFactored(Device device, Toy toy) {
    return Optimizer.builder(device)
        .storage(Storage.COMPACT)
        .add(Rule.adamW(0.01), toy.parameters().subList(2, 4))
        .add(Rule.adafactor(0.01), toy.parameters().subList(4, 6))
        .build();
  }

  private void fineTune(Optimizer optimizer, Toy toy, Path out) {
    optimizer.loadWeights(root.resolve("start"));
    train(optimizer, toy, 3);
    optimizer.saveWeights(out.resolve("weights"));
    optimizer.saveWeights(out.resolve("masters"), MASTERS);
    optimizer.saveWeights(out.resolve("average"), MASTERS.withAverage());
  }

  private static Optimizer.Builder builder(Device device, Toy toy) {
    return Optimizer.builder(device).add(Rule.adamW(0.01), toy.parameters()).averageWeights(0.5);
  }

  /** All workers get one gradient, whose mean is exact in bf16 for any number of them. */
  private static void train(Optimizer optimizer, Toy toy, long until) {
    for (long step = optimizer.report().attemptedSteps(); step < until; step++) {
      toy.backward(step, 0, 1);
      optimizer.step();
    }
  }

  private static void run(int workers, BiConsumer<Worker, Device> job) {
    WorkerThreads.run(
        workers,
        worker -> {
          try (Device device = Device.cpu(1)) {
            job.accept(worker, device);
            return true;
          }
        });
  }
}
