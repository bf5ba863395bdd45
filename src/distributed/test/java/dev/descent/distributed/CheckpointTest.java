package dev.descent.distributed;

import static dev.descent.DType.BF16;
import static dev.descent.distributed.StepTest.onCpu;
import static dev.descent.distributed.StepTest.run;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.Device;
import dev.descent.LossScaling;
import dev.descent.Optimizer;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.contract.Fixtures;
import dev.descent.internal.checkpoint.Training;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.AbstractMap;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BiFunction;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class CheckpointTest {
  private static final String VERSION_1 = "test/resources/version1";

  /** Compact state, noise, a whole-tensor rule, an average and a loss scale that moves. */
  private static Optimizer.Builder builder(Device device, Toy toy) {
    return Optimizer.builder(device)
        .add(Rule.adamW(0.01), toy.parameters().subList(0, 5), Storage.COMPACT)
        .add(Rule.lamb(0.01), toy.parameters().subList(5, 6))
        .averageWeights(0.5)
        .lossScaling(LossScaling.dynamic().withInitialScale(1).withGrowth(2, 2));
  }

  /** All workers get one gradient, whose mean is exact in bf16 for any number of them. */
  private static void train(Optimizer optimizer, Toy toy, long until) {
    for (long step = optimizer.report().attemptedSteps(); step < until; step++) {
      toy.backward(step, 0, 1);
      optimizer.step();
    }
  }

  private static float[] unbroken(Device device, int steps) {
    Toy toy = new Toy(device, BF16, 0);
    try (Optimizer optimizer = builder(device, toy).build()) {
      train(optimizer, toy, steps);
      return toy.weights();
    }
  }

  private static List<String> shards(File folder) {
    return Arrays.stream(folder.list()).filter(name -> name.startsWith("shard-")).sorted().toList();
  }

  @Test
  void stateOfRowsAndColumnsMovesBetweenWorkers(@TempDir Path folder) {
    BiFunction<Device, Toy, Optimizer.Builder> builder =
        (device, toy) -> Optimizer.builder(device).add(Rule.adafactor(0.01), toy.parameters());
    try (Device device = Device.cpu(1)) {
      Toy unbroken = new Toy(device, BF16, 0);
      train(builder.apply(device, unbroken).build(), unbroken, 2);
      float[] expected = unbroken.weights();
      for (int workers : new int[] {2, 3}) {
        run(
            workers,
            (worker, cpu) -> {
              Toy toy = new Toy(cpu, BF16, 0);
              try (Optimizer optimizer = worker.shard(builder.apply(cpu, toy))) {
                if (workers == 2) {
                  train(optimizer, toy, 1);
                  optimizer.save(folder.resolve("run"));
                } else {
                  optimizer.load(folder.resolve("run"));
                  train(optimizer, toy, 2);
                  assertThat(toy.weights()).isEqualTo(expected);
                }
              }
            });
      }
    }
  }

  @Test
  void aCheckpointLoadsWithAnyNumberOfWorkers(@TempDir File temporary) {
    File folder = new File(temporary, "run 1");
    File first = new File(temporary, "single.safetensors");
    try (Device device = Device.cpu(1)) {
      Toy toy = new Toy(device, BF16, 0);
      Optimizer single = builder(device, toy).build();
      train(single, toy, 1);
      single.save(first.toPath(), Map.of("step", "1"));

      int step = 1;
      for (int workers : new int[] {2, 3, 1, 3, 2}) {
        int from = step++;
        run(
            workers,
            (worker, cpu) -> {
              Toy own = new Toy(cpu, BF16, 9);
              try (Optimizer optimizer = worker.shard(builder(cpu, own), Twins.BUCKET)) {
                assertThat(optimizer.load((from == 1 ? first : folder).toPath()))
                    .isEqualTo(Map.of("step", Integer.toString(from)));
                train(optimizer, own, from + 1);
                optimizer.save(folder.toPath(), Map.of("step", Integer.toString(from + 1)));
              }
            });
        assertThat(shards(folder)).hasSize(workers);
      }

      train(single, toy, step);
      Toy resumed = new Toy(device, BF16, 9);
      Optimizer loaded = builder(device, resumed).build();
      ShardedOptimizer.loadInto(loaded, folder.toPath());
      assertThat(resumed.weights()).isEqualTo(toy.weights());
      assertThat(loaded.lossScale().toFloatArray()).containsExactly(8);
      loaded.swapInAverage();
      single.swapInAverage();
      assertThat(resumed.weights()).isEqualTo(toy.weights());
    }
  }

  /** Two workers saved the folder at commit e025de4, after five steps. */
  @Test
  void aFolderOfFormat1LoadsWithAnyNumberOfWorkers() {
    float[] expected;
    try (Device device = Device.cpu(1)) {
      Toy toy = new Toy(device, BF16, 0);
      Optimizer loaded = twoParameters(device, toy).build();
      ShardedOptimizer.loadInto(loaded, Path.of(VERSION_1));
      Toy exact = new Toy(device, BF16, 0);
      Optimizer full = twoParameters(device, exact).storage(Storage.FULL).build();
      train(full, exact, 5);
      for (String state : List.of("firstMoment", "secondMoment")) {
        float[] values = Fixtures.state(full, "p2", state);
        float largest = Training.largestError(new float[values.length], values);
        Toy.assertClose(Fixtures.state(loaded, "p2", state), values, 0.03 * largest);
      }
      train(loaded, toy, 7);
      expected = toy.weights();
    }
    for (int workers : new int[] {2, 3}) {
      run(
          workers,
          (worker, device) -> {
            Toy toy = new Toy(device, BF16, 0);
            try (Optimizer optimizer = worker.shard(twoParameters(device, toy))) {
              String saved = optimizer.load(Path.of(VERSION_1)).get("weights");
              assertThat(Arrays.hashCode(toy.weights())).isEqualTo(Integer.parseInt(saved));
              train(optimizer, toy, 7);
              assertThat(toy.weights()).isEqualTo(expected);
            }
          });
    }
  }

  private static Optimizer.Builder twoParameters(Device device, Toy toy) {
    return Optimizer.builder(device)
        .storage(Storage.COMPACT)
        .add(Rule.adamW(0.01), toy.parameters().subList(2, 4));
  }

  @Test
  void stateAloneLoadsOnlyOverItsOwnWeights(@TempDir File folder) {
    run(
        2,
        (worker, device) -> {
          Toy toy = new Toy(device, BF16, 0);
          try (Optimizer optimizer = worker.shard(builder(device, toy))) {
            train(optimizer, toy, 1);
            optimizer.saveState(folder.toPath());
          }
          try (Optimizer optimizer = worker.shard(builder(device, toy))) {
            optimizer.load(folder.toPath());
            train(optimizer, toy, 2);
            assertThat(toy.weights()).isEqualTo(unbroken(device, 2));
            assertThatThrownBy(() -> optimizer.load(folder.toPath()))
                .hasMessageContaining("does not have the weights");
          }
        });
  }

  @Test
  void oneDamagedShardIsRefusedByAllBeforeAnythingChanges(@TempDir File folder) {
    run(
        2,
        (worker, device) -> {
          Path path = folder.toPath();
          Toy toy = new Toy(device, BF16, 0);
          try (Optimizer optimizer = worker.shard(builder(device, toy))) {
            assertThatThrownBy(() -> optimizer.load(path)).hasMessageContaining("no manifest.txt");
            train(optimizer, toy, 1);
            optimizer.save(path);
            train(optimizer, toy, 2);
            Path shard = path.resolve(shards(folder).getLast());
            if (worker.rank() == 1) {
              byte[] bytes = Files.readAllBytes(shard);
              bytes[bytes.length - 1000] ^= 1;
              Files.write(shard, bytes);
            }
            assertThatThrownBy(() -> optimizer.load(path))
                .hasMessageContainingAll(shard.getFileName().toString(), "checksum");
            train(optimizer, toy, 3);
            assertThat(toy.weights()).isEqualTo(unbroken(device, 3));
          }
        });
  }

  @Test
  void aSaveThatFailsOnOneWorkerLeavesTheOldCheckpoint(@TempDir File folder, @TempDir File other) {
    run(
        2,
        (worker, device) -> {
          Toy toy = new Toy(device, BF16, 0);
          try (Optimizer optimizer = worker.shard(builder(device, toy))) {
            optimizer.save(folder.toPath());
            List<String> saved = shards(folder);
            train(optimizer, toy, 1);
            assertThatThrownBy(() -> optimizer.save((worker.rank() == 0 ? folder : other).toPath()))
                .hasMessageContaining("all workers must save to one shared folder");
            optimizer.load(folder.toPath());
            assertThat(optimizer.report().steps()).isZero();
            assertThat(shards(folder)).isEqualTo(saved);
          }
        });
  }

  @Test
  void stateIsNotSavedOverWeightsThatDifferAmongTheWorkers(@TempDir File folder) {
    run(
        2,
        (worker, device) -> {
          Toy toy = new Toy(device, BF16, 0);
          try (Optimizer optimizer = worker.shard(builder(device, toy))) {
            optimizer.save(folder.toPath());
            train(optimizer, toy, 1);
            toy.parameters().get(1).weight().copyFrom(new float[] {worker.rank()});
            assertThatThrownBy(() -> optimizer.saveState(folder.toPath()))
                .hasMessageContaining("disagrees with worker 0's shard");
            optimizer.load(folder.toPath());
            assertThat(toy.weights()).isEqualTo(unbroken(device, 0));
          }
        });
  }

  @Test
  void workersWithDifferentLocalFilesLoadNeither(@TempDir Path folder) {
    run(
        2,
        (worker, device) -> {
          Path own = folder.resolve("host " + worker.rank());
          Toy saved = new Toy(device, BF16, 0);
          try (Optimizer single = builder(device, saved).build()) {
            train(single, saved, 2 - worker.rank());
            single.save(own);
          }
          Toy toy = new Toy(device, BF16, 0);
          try (Optimizer optimizer = worker.shard(builder(device, toy))) {
            assertThatThrownBy(() -> optimizer.load(own)).hasMessageContaining("different files");
            train(optimizer, toy, 1);
            assertThat(toy.weights()).isEqualTo(unbroken(device, 1));
          }
        });
  }

  /** Jobs 0 and 1 save their own weights again and again, while jobs 2 and 3 load. */
  @Test
  void twoJobsSaveToOneFolderWhileOthersLoadIt(@TempDir File temporary) {
    Path folder = temporary.toPath().resolve("run");
    CountDownLatch writers = new CountDownLatch(4);
    WorkerThreads.each(
        4,
        job ->
            WorkerThreads.run(
                job == 3 ? 1 : 2,
                worker -> {
                  try (Device device = Device.cpu(1)) {
                    Toy toy = new Toy(device, BF16, job);
                    Optimizer.Builder builder = builder(device, toy);
                    try (Optimizer optimizer = job == 3 ? builder.build() : worker.shard(builder)) {
                      for (int save = 0; job < 2 && save < 20; save++) {
                        optimizer.save(folder, Map.of("job", "" + job));
                      }
                      while (job >= 2 && worker.sum((double) writers.getCount()) > 0) {
                        if (worker.sum(ShardedOptimizer.hasCheckpoint(folder) ? 1 : 0) > 0) {
                          String saver = ShardedOptimizer.loadInto(optimizer, folder).get("job");
                          float[] saved = new Toy(device, BF16, Long.parseLong(saver)).weights();
                          assertThat(Arrays.mismatch(toy.weights(), saved)).isEqualTo(-1);
                          saver = optimizer.loadWeights(folder).metadata().get("job");
                          saved = new Toy(device, BF16, Long.parseLong(saver)).weights();
                          assertThat(Arrays.mismatch(toy.weights(), saved)).isEqualTo(-1);
                        }
                      }
                    }
                    return null;
                  } finally {
                    if (job < 2) {
                      writers.countDown();
                    }
                  }
                }));
    assertThat(folder.toFile().list()).hasSize(3).contains("manifest.txt");
  }

  @Test
  void anInterruptedThreadSavesAndStaysInterrupted(@TempDir Path folder) {
    run(
        2,
        (worker, device) -> {
          try (Optimizer optimizer = worker.shard(builder(device, new Toy(device, BF16, 0)))) {
            for (int save = 0; save < 2; save++) {
              Thread.currentThread().interrupt();
              optimizer.save(folder, Map.of("save", "" + save));
              assertThat(Thread.interrupted()).isTrue();
            }
            assertThat(optimizer.load(folder)).containsEntry("save", "1");
          }
        });
  }

  @Test
  void aRestartAfterKillsMidStepAndMidSaveEqualsAnUnbrokenRun(@TempDir File folder) {
    List<Throwable> midStep =
        WorkerProcesses.attempt(3, onCpu((w, d) -> resume(w, d, folder, Kill.MID_STEP)));
    assertThat(midStep.get(2)).isInstanceOf(WorkerProcesses.Died.class);
    assertThat(midStep.subList(0, 2))
        .allSatisfy(
            e -> assertThat(e).isInstanceOf(WorkerException.class).hasMessageContaining("died"))
        .anySatisfy(e -> assertThat(e).hasMessageContaining("has lost worker 2"));

    List<String> saved = shards(folder);
    List<Throwable> midSave =
        WorkerProcesses.attempt(2, onCpu((w, d) -> resume(w, d, folder, Kill.MID_SAVE)));
    assertThat(midSave.get(0)).isInstanceOf(WorkerProcesses.Died.class);
    assertThat(midSave.get(1))
        .isInstanceOf(WorkerException.class)
        .hasMessageContaining("lost worker 0");
    assertThat(shards(folder)).containsAll(saved).hasSize(saved.size() + 1);

    run(2, (worker, device) -> resume(worker, device, folder, Kill.NEVER));
    assertThat(shards(folder)).hasSize(2);
  }

  private enum Kill {
    MID_STEP,
    MID_SAVE,
    NEVER
  }

  /** Trains to step 4 from the last checkpoint, and saves after steps 2 and 4. */
  private static void resume(Worker worker, Device device, File folder, Kill kill) {
    Toy toy = new Toy(device, BF16, 0);
    AtomicBoolean doomed = new AtomicBoolean();
    // The hook runs after the gradients have been exchanged, and before the weights are.
    Optimizer.Builder builder =
        builder(device, toy)
            .reduceNorm(
                (_, _) -> {
                  if (doomed.get()) {
                    WorkerProcesses.die();
                  }
                });
    try (Optimizer optimizer = worker.shard(builder, Twins.BUCKET)) {
      if (ShardedOptimizer.hasCheckpoint(folder.toPath())) {
        optimizer.load(folder.toPath());
        assertThat(optimizer.report().steps()).isEqualTo(2);
      } else {
        train(optimizer, toy, 2);
        optimizer.save(folder.toPath());
      }
      doomed.set(kill == Kill.MID_STEP && worker.rank() == 2);
      train(optimizer, toy, 4);
      boolean dies = kill == Kill.MID_SAVE && worker.rank() == 0;
      optimizer.save(folder.toPath(), dies ? new Fatal(folder) : Map.of());
      assertThat(toy.weights()).isEqualTo(unbroken(device, 4));
    }
  }

  /** Metadata that kills the worker that reads it, once the other has saved its shard. */
  private static final class Fatal extends AbstractMap<String, String> {
    private final File folder;

    Fatal(File folder) {
      this.folder = folder;
    }

    @Override
    public Set<Entry<String, String>> entrySet() {
      while (shards(folder).stream().noneMatch(name -> name.startsWith("shard-00001-of-00002"))) {
        LockSupport.parkNanos(1_000_000);
      }
      WorkerProcesses.die();
      return Set.of();
    }
  }
}
