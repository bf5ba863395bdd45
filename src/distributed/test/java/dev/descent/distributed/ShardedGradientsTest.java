package dev.descent.distributed;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Rule;
import dev.descent.Stages;
import dev.descent.adapter.ModelOptimizer;
import dev.descent.adapter.ParameterGroup;
import dev.descent.contract.Fixtures;
import dev.descent.internal.cuda.NeedsCuda;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** ZeRO stage 2, beside the same sharded optimizer without it. */
class ShardedGradientsTest {
  private static final int SIZE = 300;
  private static final List<String> NAMES = IntStream.range(0, 24).mapToObj(i -> "p" + i).toList();

  private static final class Pair implements AutoCloseable {
    final Worker worker;
    final ToyFramework freeing;
    final ToyFramework keeping;
    final ModelOptimizer optimizer;
    final ModelOptimizer plain;
    int batch;

    Pair(Worker worker, Device device, DType type, Rule rule) {
      this.worker = worker;
      freeing = new ToyFramework(device, type);
      keeping = new ToyFramework(device, type);
      optimizer = start(freeing, rule, true);
      plain = start(keeping, rule, false);
    }

    private ModelOptimizer start(ToyFramework model, Rule rule, boolean shardsGradients) {
      NAMES.forEach(name -> model.add(name, SIZE, 0));
      Stages stages = Stages.NONE.with(s -> s.clipNorm(1));
      return model.start(List.of(ParameterGroup.of(rule)), stages, worker, shardsGradients);
    }

    void backward(List<String> names) {
      for (String name : names) {
        float[] values = Fixtures.gaussian(batch++ * 10 + worker.rank(), SIZE);
        freeing.backward(name, values);
        keeping.backward(name, values);
      }
    }

    void step() {
      optimizer.step();
      plain.step();
      plain.zeroGrad();
      assertThat(freeing.gradientBytes()).isZero();
    }

    void stepAlike() {
      step();
      assertThat(freeing.weights()).isEqualTo(keeping.weights());
      assertThat(optimizer.report()).isEqualTo(plain.report());
    }

    @Override
    public void close() {
      try (optimizer) {
        plain.close();
      }
    }
  }

  private static void run(int workers, DType type, Consumer<Pair> scenario) {
    WorkerThreads.run(
        workers,
        worker -> {
          try (Device device = Device.cpu(1);
              Pair pair = new Pair(worker, device, type, Rule.momentum(0.1))) {
            scenario.accept(pair);
            return worker.sum(0);
          }
        });
  }

  @ParameterizedTest
  @CsvSource({"1, F32", "2, BF16", "3, F32"})
  void oneMicroBatchHasTheSameBitsAndHoldsTwoBucketsAtMost(int workers, DType type) {
    run(
        workers,
        type,
        pair -> {
          for (int step = 0; step < 3; step++) {
            pair.backward(NAMES.reversed());
            pair.stepAlike();
          }
          long bucket = ToyFramework.BUCKET * workers + (long) SIZE * type.bytes();
          assertThat(pair.freeing.peakGradientBytes)
              .isLessThanOrEqualTo(2 * bucket)
              .isLessThan(pair.keeping.peakGradientBytes / 4);
        });
  }

  @Test
  void workersMayDifferInOrderAndInWhatTheyReach() {
    run(3, DType.F32, ShardedGradientsTest::trainOutOfStep);
  }

  private static void trainOutOfStep(Pair pair) {
    Random random = new Random(pair.worker.rank());
    for (int step = 0; step < 6; step++) {
      List<String> names = new ArrayList<>(NAMES);
      Collections.shuffle(names, random);
      pair.backward(step == 0 ? names : names.subList(0, random.nextInt(1, names.size())));
      assertThat(pair.worker.sum(1)).as("as for a loss").isEqualTo(pair.worker.worldSize());
      pair.stepAlike();
    }
  }

  @Test
  void microBatchesAddUp() {
    run(2, DType.F32, ShardedGradientsTest::accumulate);
  }

  private static void accumulate(Pair pair) {
    for (int pass = 0; pass < 3 + pair.worker.rank(); pass++) {
      pair.backward(NAMES);
    }
    pair.step();
    for (String name : NAMES) {
      Toy.assertClose(
          pair.freeing.get(name).weight.toFloatArray(),
          pair.keeping.get(name).weight.toFloatArray(),
          1e-6);
    }
  }

  @Test
  void whatWasSentIsDroppedBySkipsZeroGradAndFreezing() {
    run(
        2,
        DType.F32,
        pair -> {
          float[] overflow = Fixtures.filled(SIZE, pair.worker.rank() == 1 ? Float.NaN : 0);
          List.of(pair.freeing, pair.keeping).forEach(model -> model.backward("p0", overflow));
          pair.backward(NAMES.subList(1, NAMES.size()));
          pair.stepAlike();
          assertThat(pair.optimizer.report().nonFinite()).containsExactly("p0");

          pair.backward(NAMES);
          List.of(pair.optimizer, pair.plain).forEach(ModelOptimizer::zeroGrad);
          assertThat(pair.freeing.gradientBytes()).isZero();
          pair.backward(NAMES.subList(4, 20));
          List.of(pair.freeing, pair.keeping).forEach(model -> model.get("p5").trainable = false);
          pair.stepAlike();
          assertThat(pair.optimizer.stepCount("p5")).isZero();
        });
  }

  @Test
  void zeroGradOnOneWorkerAloneIsRefused() {
    run(
        2,
        DType.F32,
        pair -> {
          pair.backward(NAMES);
          pair.stepAlike();
          pair.backward(NAMES);
          if (pair.worker.rank() == 1) {
            pair.optimizer.zeroGrad();
          }
          pair.backward(NAMES);
          assertThatThrownBy(pair.optimizer::step).hasMessageContaining("zeroGrad on only some");
          List.of(pair.optimizer, pair.plain).forEach(ModelOptimizer::zeroGrad);
          pair.backward(NAMES);
          pair.stepAlike();
        });
  }

  @Test
  void itNeedsWorkers() {
    try (Device device = Device.cpu(1)) {
      ToyFramework model = new ToyFramework(device, DType.F32);
      model.add("w", 1, 0);
      List<ParameterGroup> groups = List.of(ParameterGroup.of(Rule.sgd(1)));
      assertThatThrownBy(() -> model.start(groups, Stages.NONE, null, true))
          .hasMessageContaining("shardGradients needs workers");
    }
  }

  /**
   * Beside another optimizer the buckets go in the caller's thread, and alone in the background.
   */
  @Test
  @NeedsCuda(emulator = true)
  void worksOnCuda() {
    WorkerProcesses.run(
        2,
        worker -> {
          try (Device device = Device.cuda(0)) {
            List<String> expected;
            try (Pair pair = new Pair(worker, device, DType.F32, Rule.sgd(0.1))) {
              pair.backward(NAMES);
              pair.stepAlike();
              expected = pair.keeping.weights();
              accumulate(pair);
            }
            try (Pair pair = new Pair(worker, device, DType.F32, Rule.sgd(0.1))) {
              pair.plain.close();
              for (String name : NAMES) {
                pair.freeing.accumulate(
                    name, Fixtures.gaussian(pair.batch++ * 10 + worker.rank(), SIZE));
              }
              NAMES.forEach(pair.freeing::report);
              pair.optimizer.step();
              assertThat(pair.freeing.weights()).isEqualTo(expected);
            }
          }
        });
  }
}
