package dev.descent.distributed;

import static dev.descent.DType.BF16;
import static dev.descent.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import dev.descent.internal.cuda.NeedsCuda;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Random;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Gradients that travel ahead of the step, and what travels at all. */
class OverlapTest {
  private static final Rule ADAMW = Rule.adamW(0.01);
  private static final List<String> BACKWARD = List.of("p5", "p4", "p3", "p2", "p1", "p0");

  private final MemoryNetwork network = new MemoryNetwork();

  /** The same sharded optimizer twice, of which only the first hears of ready gradients. */
  private static final class Pair implements AutoCloseable {
    final Worker worker;
    final Device device = Device.cpu(1);
    final Toy toy;
    final Toy plainToy;
    final ShardedOptimizer early;
    final ShardedOptimizer plain;
    int batch;

    Pair(Worker worker, DType type) {
      this.worker = worker;
      toy = new Toy(device, type, 0);
      plainToy = new Toy(device, type, 0);
      early = shard(toy);
      plain = shard(plainToy);
      backward();
      ready(BACKWARD);
      step(); // It learns the order.
    }

    private ShardedOptimizer shard(Toy model) {
      return worker.shard(
          Optimizer.builder(device).add(ADAMW, model.parameters()).clipNorm(1), 1024);
    }

    void backward() {
      toy.backward(batch, worker.rank(), worker.worldSize());
      plainToy.backward(batch++, worker.rank(), worker.worldSize());
    }

    void ready(List<String> names) {
      names.forEach(early::gradientReady);
    }

    void step() {
      early.step();
      plain.step();
      assertThat(Arrays.mismatch(toy.weights(), plainToy.weights())).isEqualTo(-1);
      assertThat(early.report()).isEqualTo(plain.report());
    }

    @Override
    public void close() {
      try (device;
          plain) {
        early.close();
      }
    }
  }

  private interface Scenario {
    void run(Pair pair) throws Exception;
  }

  private void run(int workers, DType type, Scenario scenario) {
    network.run(
        workers,
        worker -> {
          try (Pair pair = new Pair(worker, type)) {
            scenario.run(pair);
            return worker.sum(0);
          }
        });
  }

  /** Runs a backward pass, and returns once some of its gradients have travelled. */
  private void sendEarly(Pair pair) throws InterruptedException {
    long before = network.bytes(1);
    pair.worker.sum(0);
    pair.backward();
    pair.ready(BACKWARD);
    network.awaitEarlyBytes(before);
  }

  @ParameterizedTest
  @CsvSource({"2, F32", "3, BF16"})
  void anyCallsOnAnyWorkerGiveTheBitsOfThePlainStep(int workers, DType type) {
    WorkerThreads.run(
        workers,
        worker -> {
          Random random = new Random(worker.rank());
          try (Pair pair = new Pair(worker, type)) {
            for (int step = 0; step < 40; step++) {
              List<String> names = new ArrayList<>(BACKWARD);
              Collections.shuffle(names, random);
              pair.backward();
              pair.ready(random.nextBoolean() ? names : names.subList(0, random.nextInt(6)));
              if (step % 3 == 0) {
                worker.sum(1); // As for a loss, while gradients are under way.
              }
              pair.step();
            }
            return null;
          }
        });
  }

  @Test
  void gradientsTravelBeforeTheStepAndANaNStillSkipsIt() {
    run(
        3,
        F32,
        pair -> {
          sendEarly(pair);
          pair.step();
          pair.backward();
          if (pair.worker.rank() == 1) {
            StepTest.poison(pair.toy.parameters().get(5).gradient(), 3);
            StepTest.poison(pair.plainToy.parameters().get(5).gradient(), 3);
          }
          pair.ready(BACKWARD);
          pair.step();
          assertThat(pair.early.report().nonFinite()).containsExactly("p5");
        });
  }

  @Test
  void nothingTravelsUntilTheLastMicroBatch() {
    run(
        2,
        F32,
        pair -> {
          pair.early.setOverlap(false);
          pair.backward();
          pair.ready(BACKWARD);
          pair.step();
          assertThat(network.bytes(1)).isZero();
          pair.backward();
          pair.ready(BACKWARD);
          pair.early.setOverlap(true);
          sendEarly(pair);
          pair.step();
        });
  }

  @Test
  void aGradientThatChangesAfterItHasTravelledIsSentAgain() {
    run(
        2,
        F32,
        pair -> {
          sendEarly(pair);
          pair.early.cancelReadyGradients();
          pair.backward();
          pair.step();

          sendEarly(pair);
          if (pair.worker.rank() == 0) { // One element, and the optimizer is not told.
            pair.toy.parameters().get(5).gradient().slice(7, 1).copyFrom(new float[] {3});
            pair.plainToy.parameters().get(5).gradient().slice(7, 1).copyFrom(new float[] {3});
          }
          pair.step();

          sendEarly(pair);
          if (pair.worker.rank() == 1) {
            Tensor other = pair.device.allocate(F32, 3, 11);
            pair.early.setGradient("p5", other);
            pair.plain.setGradient("p5", other);
          }
          pair.step();

          sendEarly(pair);
          pair.backward(); // A second micro-batch that nobody has announced.
          pair.ready(BACKWARD);
          pair.step();

          pair.backward(); // Now two are expected, and only the second travels.
          pair.ready(BACKWARD);
          sendEarly(pair);
          pair.step();
        });
  }

  @Test
  void otherCallsMayComeBetweenTheReadyGradientsAndTheStep(@TempDir Path folder) {
    run(
        2,
        F32,
        pair -> {
          sendEarly(pair);
          pair.early.setLearningRate(0, pair.worker.rank());
          assertThatThrownBy(pair.early::step).hasMessageContaining("different learning rates");
          pair.early.setLearningRate(0, ADAMW.learningRate());
          pair.early.save(folder);
          pair.early.load(folder);
          pair.step();

          sendEarly(pair);
          pair.early.remove(List.of("p4"));
          pair.plain.remove(List.of("p4"));
          pair.step();
        });
  }

  @Test
  void oneWorkerMayCloseWithGradientsThatNobodyElseSends() {
    WorkerThreads.run(
        2,
        worker -> {
          for (int optimizer = 0; optimizer < 2; optimizer++) {
            try (Pair pair = new Pair(worker, F32)) {
              pair.backward();
              pair.ready(BACKWARD);
              pair.step();
              pair.ready(worker.rank() == 0 ? BACKWARD : List.of());
              worker.sum(0);
            }
          }
          return worker.sum(0);
        });
  }

  /** Two threads would launch the two optimizers' collectives in another order on each worker. */
  @Test
  @NeedsCuda(emulator = true)
  void onCudaOnlyAWorkersOneOptimizerOverlaps() {
    WorkerProcesses.run(
        2,
        worker -> {
          try (Device device = Device.cuda(0);
              Twins first = new Twins(worker, device, ADAMW, builder -> builder)) {
            Set<Thread> earlier = overlapThreads();
            try (Twins second = new Twins(worker, device, ADAMW, builder -> builder)) {
              for (int step = 0; step < 2; step++) {
                first.backward();
                BACKWARD.forEach(first.sharded::gradientReady);
                second.train(1);
                first.step();
              }
              second.assertSame("another optimizer");
              assertThat(earlier).containsAll(overlapThreads());
            }
            first.train(1);
            first.backward();
            BACKWARD.forEach(first.sharded::gradientReady);
            first.step();
            first.backward();
            BACKWARD.forEach(first.sharded::gradientReady);
            assertThat(earlier.containsAll(overlapThreads())).isFalse();
            worker.shard(Optimizer.builder(device).add(ADAMW, first.toy.parameters())).close();
            first.step();
            first.assertSame("an optimizer that was built during backward");
          }
        });
  }

  private static Set<Thread> overlapThreads() {
    Set<Thread> threads = new HashSet<>(Thread.getAllStackTraces().keySet());
    threads.removeIf(thread -> !thread.getName().equals("descent-overlap"));
    return threads;
  }

  /** The sum of 1 and 2⁻⁹ is no bf16 number. The second tensor's fp32 must not widen the first. */
  @Test
  void sixteenBitGradientsTravelAsSixteenBitsAndAreSummedInFp32() {
    int size = 1 << 17;
    network.run(
        2,
        worker -> {
          try (Device device = Device.cpu(1)) {
            Tensor gradient = device.allocate(BF16, size);
            float[] values = new float[size];
            Arrays.fill(values, worker.rank() == 0 ? 1 : 0x1p-9f);
            gradient.copyFrom(values);
            List<Parameter> parameters =
                List.of(
                    new Parameter("narrow", device.allocate(BF16, size), gradient),
                    new Parameter("wide", device.allocate(F32, 8), device.allocate(F32, 8)));
            Optimizer optimizer =
                worker.shard(Optimizer.builder(device).add(Rule.momentum(1), parameters));
            worker.sum(0);
            long before = network.bytes(0);
            worker.sum(0);
            optimizer.step();
            // Each element's gradient goes one way, and its weight the other.
            assertThat(network.bytes(0) - before).isBetween(4L * size, 4L * size + 4096);
            assertThat(optimizer.state("narrow").get("velocity").toFloatArray())
                .containsOnly(0.5f + 0x1p-10f);
            optimizer.close();
            return null;
          }
        });
  }

  @ParameterizedTest
  @CsvSource({"2, 2", "5, 15", "16, 64"})
  void anAgreementTakesNLogNMessages(int workers, int expected) {
    network.run(workers, _ -> null);
    MemoryNetwork second = new MemoryNetwork();
    assertThat(second.run(workers, worker -> worker.sum(worker.rank())))
        .containsOnly(workers * (workers - 1) / 2.0);
    assertThat(second.messages() - network.messages()).isEqualTo(expected);
  }
}
