package dev.descent.distributed;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Stages;
import dev.descent.Storage;
import dev.descent.adapter.ModelOptimizer;
import dev.descent.adapter.ParameterGroup;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.LongStream;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Random sequences of calls on workers that save, restart in another number, and now and then make
 * a call on one of them alone. After every call the weights must have the bits of one plain run
 * that was never interrupted. The gradients are multiples of 1/8, so every mean is exact.
 *
 * <p>{@code -Dsequences=1000} runs more of them.
 */
class RandomCallsTest {
  private static final int RESTARTS = 4;
  private static final int CALLS = 10;
  private static final List<ParameterGroup> GROUPS =
      List.of(
          new ParameterGroup(Rule.lamb(0.01), name -> name.equals("p1"), null),
          new ParameterGroup(Rule.adamW(0.01), null, Storage.COMPACT));
  private static final Stages STAGES =
      Stages.NONE.with(
          s -> s.schedule(Schedule.linear(100, 0.1)).averageWeights(0.5).measureNorm());

  static LongStream seeds() {
    return LongStream.range(0, Long.getLong("sequences", 12));
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void workersFollowAPlainRun(long seed, @TempDir Path folder) {
    Random random = new Random(seed);
    Map<String, Boolean> trainable = new LinkedHashMap<>();
    List.of("p0", "p1", "p2").forEach(name -> trainable.put(name, true));
    try (Run plain = new Run(trainable, null, false, folder)) {
      for (int restart = 0; restart < RESTARTS; restart++) {
        Map<String, Boolean> model = plain.trainable();
        long[] calls = random.longs(CALLS).toArray();
        List<List<Object>> expected = new ArrayList<>();
        for (long call : calls) {
          expected.add(plain.make(call));
        }
        boolean shardsGradients = random.nextBoolean();
        new MemoryNetwork()
            .run(
                random.nextInt(1, 4),
                worker -> {
                  try (Run run = new Run(model, worker, shardsGradients, folder)) {
                    if (worker.sum(ShardedOptimizer.hasCheckpoint(folder) ? 1 : 0) > 0) {
                      run.optimizer.load(folder);
                    }
                    for (int i = 0; i < CALLS; i++) {
                      assertThat(run.make(calls[i])).as("call %d", i).isEqualTo(expected.get(i));
                    }
                    run.optimizer.save(folder);
                    return null;
                  }
                });
      }
    }
  }

  /** One worker's part of a run, or with no worker the plain run. */
  private static final class Run implements AutoCloseable {
    private final Device device = Device.cpu(1);
    private final ToyFramework model = new ToyFramework(device, DType.BF16);
    private final Worker worker;
    private final int rank;
    private final int workers;
    private final Path folder;
    private final ModelOptimizer optimizer;

    Run(Map<String, Boolean> trainable, Worker worker, boolean shardsGradients, Path folder) {
      this.worker = worker;
      this.folder = folder;
      rank = worker == null ? 0 : worker.rank();
      workers = worker == null ? 1 : worker.worldSize();
      trainable.forEach((name, trains) -> add(name).trainable = trains);
      optimizer = model.start(GROUPS, STAGES, worker, shardsGradients);
    }

    Map<String, Boolean> trainable() {
      Map<String, Boolean> trainable = new LinkedHashMap<>();
      model.parameters().forEach(variable -> trainable.put(variable.name, variable.trainable));
      return trainable;
    }

    /** Makes the call that a seed stands for, and returns what can be seen of the run. */
    List<Object> make(long seed) {
      Random random = new Random(seed);
      List<Object> seen = new ArrayList<>();
      switch (random.nextInt(10)) {
        case 0 -> {
          add("p" + model.parameters().size()).trainable = random.nextBoolean();
          optimizer.broadcastNewWeights();
        }
        case 1, 2 -> change(random).run();
        case 3, 4 -> slip(random);
        case 5 -> {
          if (worker != null) {
            optimizer.save(folder);
          }
          optimizer.swapInAverage();
          seen.add(model.weights());
          optimizer.swapOutAverage();
        }
        default -> step(random);
      }
      Collections.addAll(
          seen, model.weights(), optimizer.report().steps(), optimizer.report().skippedSteps());
      return seen;
    }

    private ToyFramework.Variable add(String name) {
      int size = name.equals("p2") ? 4200 : 1 + Math.floorMod(name.hashCode() * 97, 700);
      return model.add(name, size, rank); // Only worker 0's values count.
    }

    /** Returns a call that always changes something, and is the same on every worker. */
    private Runnable change(Random random) {
      ToyFramework.Variable other =
          model.parameters().get(random.nextInt(1, model.parameters().size()));
      double value = random.nextDouble(0.001, 0.02);
      long count = optimizer.stepCount("p0") + 1;
      long position = optimizer.report().steps() + 1;
      double scale = optimizer.gradientScale() == 1 ? 0.5 : 1;
      int kind = random.nextInt(6);
      if (kind == 0) {
        optimizer.setStepCount("p0", count - 1); // Collective, if it has no state yet.
      }
      return () -> {
        switch (kind) {
          case 0 -> optimizer.setStepCount("p0", count);
          case 1 -> optimizer.setSchedulePosition(position);
          case 2 -> optimizer.setLearningRate(0, value);
          case 3 -> optimizer.setRule(1, Rule.adamW(0.01).withWeightDecay(value));
          case 4 -> optimizer.setGradientScale(scale);
          default -> other.trainable = !other.trainable;
        }
      };
    }

    /** One worker makes a change first. Nothing may happen until the others have made it too. */
    private void slip(Random random) {
      Runnable change = change(random);
      boolean first = random.nextInt(6) % workers == rank;
      if (first) {
        change.run();
      }
      if (workers > 1) {
        List<String> before = model.weights();
        assertThatThrownBy(() -> step(random)).isInstanceOf(IllegalStateException.class);
        assertThatThrownBy(() -> optimizer.save(folder)).isInstanceOf(IllegalStateException.class);
        assertThat(model.weights()).isEqualTo(before);
        optimizer.zeroGrad();
      }
      if (!first) {
        change.run();
      }
    }

    /**
     * Runs micro-batches and a step. Each worker has its own order, and some leave parameters out.
     */
    private void step(Random random) {
      boolean overflows = random.nextInt(10) == 0;
      for (int pass = random.nextInt(1, 3); pass > 0; pass--) {
        Map<String, float[]> gradients = new LinkedHashMap<>();
        for (ToyFramework.Variable variable : model.parameters()) {
          // From 6 on all workers have the gradient, from 2 on one has it, and below that none.
          int user = variable.name.equals("p0") ? 6 : random.nextInt(12);
          float[] values = new float[(int) variable.weight.size()];
          for (int i = 0; i < values.length; i++) {
            values[i] = random.nextInt(-8, 9) / 8f * (user < 6 ? workers : 1);
          }
          if (overflows && variable.name.equals("p0")) {
            values[0] = rank == 0 ? Float.NaN : 0;
          }
          if (user >= 6 || (user > 1 && user % workers == rank)) {
            gradients.put(variable.name, values);
          }
        }
        List<String> order = new ArrayList<>(gradients.keySet());
        Collections.shuffle(order, new Random(random.nextLong() + rank));
        order.forEach(name -> model.backward(name, gradients.get(name)));
      }
      optimizer.step();
      optimizer.zeroGrad();
    }

    @Override
    public void close() {
      try (device) {
        optimizer.close();
      }
    }
  }
}
