package dev.descent.distributed;

import static dev.descent.DType.BF16;
import static dev.descent.DType.F16;
import static dev.descent.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.LossScaling;
import dev.descent.Muon;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.StepReport;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.io.Serializable;
import java.lang.foreign.Arena;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Steps on the CPU, over loopback. */
class StepTest {
  private static final Rule ADAMW = Rule.adamW(0.01);

  /** Runs a job with a CPU device of its own. */
  interface OnCpu extends Serializable {
    void run(Worker worker, Device device) throws Exception;
  }

  static void run(int workers, OnCpu job) {
    WorkerThreads.run(
        workers,
        worker -> {
          onCpu(job).run(worker);
          return null;
        });
  }

  static WorkerProcesses.Job onCpu(OnCpu job) {
    return worker -> {
      try (Device device = Device.cpu(1)) {
        job.run(worker, device);
      }
    };
  }

  static void poison(Tensor gradient, long index) {
    gradient.slice(index, 1).copyFrom(new float[] {Float.NaN});
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3})
  void workersMatchOneOptimizerOnTheCombinedBatch(int workers) {
    run(
        workers,
        (worker, device) -> {
          UnaryOperator<Optimizer.Builder> settings =
              builder ->
                  builder
                      .clipNorm(5)
                      .clipValue(1.2)
                      .gradientScale(0.9)
                      .schedule(Schedule.cosine(4, 0.1));
          Toy whole = new Toy(device, F32, 0);
          Toy part = new Toy(device, F32, worker.rank());
          try (Optimizer single = settings.apply(twoGroups(device, whole)).build();
              Optimizer sharded = worker.shard(settings.apply(twoGroups(device, part)))) {
            assertThat(part.weights()).isEqualTo(whole.weights());
            for (int step = 0; step < 4; step++) {
              whole.backward(step, 0, 1);
              part.backward(step, worker.rank(), workers);
              single.setLearningRate(1, 0.1 * (step + 1));
              sharded.setLearningRate(1, 0.1 * (step + 1));
              single.step();
              sharded.step();
            }
            Toy.assertClose(part.weights(), whole.weights(), 1e-5);
            StepReport report = sharded.report();
            assertThat(report.steps()).isEqualTo(4);
            assertThat(report.learningRates()).isEqualTo(single.report().learningRates());
            assertThat(report.gradientNorm())
                .isCloseTo(single.report().gradientNorm(), within(1e-4));
            assertThat(worker.sum(worker.rank() == 0 ? report.gradientNorm() : 0))
                .isEqualTo(report.gradientNorm());
          }
        });
  }

  private static Optimizer.Builder twoGroups(Device device, Toy toy) {
    return Optimizer.builder(device)
        .add(Rule.adamW(0.01).withEpsilon(1e-3), toy.parameters().subList(0, 3))
        .add(Rule.momentum(0.1), toy.parameters().subList(3, 6));
  }

  /** Gradients that are whole numbers have an exact sum, and one worker can work it out alone. */
  @ParameterizedTest
  @CsvSource({
    "16, F32, 4096, 3000",
    "3, F32, 262144, 1000003", // Several stripes, and runs large enough to travel in place.
    "2, BF16, 262144, 1000003"
  })
  void manyWorkersAndLargeTensorsGiveTheExactMean(int workers, DType type, int bucket, int large) {
    run(
        workers,
        (worker, device) -> {
          List<Parameter> parameters = new ArrayList<>();
          for (int size : new int[] {5, large, 77, large / 20, large / 50, 1}) {
            float[] values = new float[size];
            for (int i = 0; i < size; i++) {
              values[i] = i % 61 + 2 * worker.rank() - (workers - 1);
            }
            Tensor gradient = device.allocate(type, size);
            gradient.copyFrom(values);
            parameters.add(new Parameter("p" + size, device.allocate(type, size), gradient));
          }
          Optimizer.Builder builder =
              Optimizer.builder(device).add(Rule.sgd(1), parameters).gradientScale(workers);
          try (ShardedOptimizer optimizer = worker.shard(builder, bucket)) {
            for (int step = 0; step < 2; step++) {
              parameters.reversed().forEach(parameter -> optimizer.gradientReady(parameter.name()));
              optimizer.step();
            }
          }
          for (Parameter parameter : parameters) {
            float[] weights = parameter.weight().toFloatArray();
            assertThat(
                    IntStream.range(0, weights.length)
                        .filter(i -> weights[i] != -2 * workers * (i % 61))
                        .findFirst())
                .isEmpty();
          }
        });
  }

  @Test
  void parametersJoinMoveAndLeaveAsInOneOptimizer() {
    run(
        3,
        (worker, device) -> {
          try (Twins twins = new Twins(worker, device, ADAMW, builder -> builder)) {
            twins.train(1);
            Parameter own = twins.toy.parameters().get(2);
            Parameter single = twins.single.parameters().get(2);
            long bytes = twins.sharded.stateBytes();
            twins.sharded.remove(List.of("p2"));
            twins.single.remove(List.of("p2"));
            twins.train(1);
            if (worker.rank() > 0) { // Worker 0's weights count.
              own.weight().copyFrom(new float[(int) own.weight().size()]);
            }
            twins.sharded.add(0, List.of(own));
            twins.single.add(0, List.of(single));
            assertThat(worker.sum((double) (twins.sharded.stateBytes() - bytes))).isPositive();
            twins.train(1);
            twins.assertSame("a parameter that left and came back");

            Parameter old = twins.toy.parameters().get(4);
            Tensor moved = device.allocate(F32, old.weight().shape());
            moved.copyFrom(old.weight(), 0);
            twins.sharded.replace(List.of(new Parameter("p4", moved, old.gradient())));
            twins.train(1);
            assertThat(moved.toFloatArray())
                .isEqualTo(twins.reference.parameters().get(4).weight().toFloatArray());
          }
        });
  }

  @Test
  void aGradientScaleThatChangesGivesTheBitsOfOneOptimizer() {
    run(
        3,
        (worker, device) -> {
          Rule rule = Rule.momentum(0.1); // Unlike Adam, it shows a gradient of the wrong scale.
          try (Twins twins = new Twins(worker, device, rule, builder -> builder)) {
            for (double scale : new double[] {0.25, 1.0 / 7, 3}) {
              twins.sharded.setGradientScale(scale);
              twins.single.setGradientScale(scale / worker.worldSize());
              twins.train(1);
              twins.assertSame(scale);
            }
          }
        });
  }

  @Test
  void everyRuleGivesTheBitsOfOneOptimizer() {
    run(
        2,
        (worker, device) -> {
          List<Rule> rules = new ArrayList<>(Rule.all());
          rules.replaceAll(
              rule -> rule instanceof Muon muon ? muon.withNewtonSchulzSteps(1) : rule);
          rules.add(Rule.adagrad(0.1).withInitialAccumulator(0.1));
          rules.add(Rule.muon(0.01).withNorMuon().withSplit(1).withNewtonSchulzSteps(1));
          rules.add(Rule.adam(0.01).withAmsGrad());
          for (Rule rule : rules) {
            try (Twins twins = new Twins(worker, device, rule, builder -> builder)) {
              twins.train(2);
              twins.assertSame(rule);
            }
          }
        });
  }

  @Test
  void everyStorageAndTypeGivesTheBitsOfOneOptimizer() {
    run(
        3,
        (worker, device) -> {
          DType[][] types = {{F32, F32}, {BF16, BF16}, {BF16, F32}, {F16, F16}};
          for (Storage storage : Storage.values()) {
            for (DType[] type : types) {
              try (Twins twins =
                  new Twins(
                      worker, device, type[0], type[1], ADAMW, b -> b.storage(storage).seed(7))) {
                twins.train(2);
                twins.assertSame(storage + " " + Arrays.toString(type));
              }
            }
          }
        });
  }

  @Test
  void eachWorkerHoldsItsShareOfTheState() {
    run(
        3,
        (worker, device) -> {
          try (Twins twins = new Twins(worker, device, ADAMW, builder -> builder)) {
            twins.train(1);
            ShardedOptimizer sharded = twins.sharded;
            double third = twins.single.stateBytes() / 3.0;
            assertThat((double) sharded.stateBytes() - sharded.exchangeBytes())
                .isCloseTo(third, within(0.05 * third));
            assertThat((double) sharded.exchangeBytes() - 4 * 2 * Twins.BUCKET)
                .isCloseTo(third / 2, within(0.05 * third / 2));
            float[] piece = sharded.state("p4").get("firstMoment").toFloatArray();
            Tensor whole = twins.single.state("p4").get("firstMoment");
            assertThat(piece)
                .isEqualTo(whole.slice(sharded.firstElement("p4"), piece.length).toFloatArray());
            assertThat(worker.sum(piece.length)).isEqualTo((double) whole.size());
          }
        });
  }

  @Test
  void anAbsentGradientCountsAsZeroUnlessAllWorkersLackIt() {
    run(
        3,
        (worker, device) -> {
          try (Twins twins = new Twins(worker, device, BF16, BF16, ADAMW, builder -> builder)) {
            twins.train(1);
            twins.backward();
            twins.sharded.setGradient("p4", null);
            twins.single.setGradient("p4", null);
            Tensor wide = device.allocate(F32, 67, 63); // One worker's, and of another type.
            float[] values = new float[(int) wide.size()];
            Arrays.fill(values, 0.3f);
            wide.copyFrom(values);
            twins.sharded.setGradient("p2", worker.rank() == 2 ? wide : null);
            twins.sums.get(2).copyFrom(values);
            twins.step();
            twins.assertSame("absent gradients");
            assertThat(twins.sharded.stepCount("p4")).isEqualTo(1);
            assertThat(twins.sharded.stepCount("p2")).isEqualTo(2);
            assertThat(twins.sharded.parameters().get(4).gradient()).isNull();

            for (Parameter parameter : twins.toy.parameters()) {
              twins.sharded.setGradient(parameter.name(), parameter.gradient());
            }
            twins.single.setGradient("p4", twins.sums.get(4));
            twins.train(1);
            twins.assertSame("the gradients back");
          }
        });
  }

  @Test
  void gradientsAreLeftAsTheyWereUnlessZeroingIsOn() {
    run(
        2,
        (worker, device) -> {
          for (boolean zeroes : new boolean[] {false, true}) {
            try (Twins twins =
                new Twins(worker, device, ADAMW, b -> zeroes ? b.zeroGradients() : b)) {
              twins.backward();
              Tensor gradient = twins.toy.parameters().get(4).gradient();
              float[] before = gradient.toFloatArray();
              twins.step();
              twins.assertSame(zeroes);
              assertThat(gradient.toFloatArray())
                  .isEqualTo(zeroes ? new float[before.length] : before);
            }
          }
        });
  }

  @Test
  void javaArraysAndConfinedMemoryAreUpdated() {
    run(
        2,
        (worker, device) -> {
          float[] weight = new float[3001];
          float[] gradient = new float[weight.length];
          Arrays.fill(weight, 1 + worker.rank());
          Arrays.fill(gradient, 1 + 2 * worker.rank());
          try (Arena arena = Arena.ofConfined()) {
            Tensor foreign = device.wrap(arena.allocate(4 * 3002, 8).asSlice(4), F32, 3001);
            List<Parameter> parameters =
                List.of(
                    new Parameter("array", device.wrap(weight), device.wrap(gradient)),
                    new Parameter("foreign", foreign, device.wrap(gradient)));
            try (Optimizer optimizer =
                worker.shard(Optimizer.builder(device).add(Rule.sgd(0.25), parameters), 256)) {
              optimizer.step();
            }
            assertThat(weight).containsOnly(0.5f);
            assertThat(foreign.toFloatArray()).containsOnly(-0.5f);
          }
        });
  }

  @Test
  void theGuardThrowsOnEveryWorkerAndTrainingGoesOn() {
    run(
        3,
        (worker, device) -> {
          try (Twins twins = new Twins(worker, device, ADAMW, builder -> builder)) {
            twins.backward();
            if (worker.rank() == 1) {
              poison(twins.toy.parameters().get(2).gradient(), 0); // Worker 0 owns this element.
            }
            poison(twins.sums.get(2), 0);
            assertThatThrownBy(twins.sharded::step)
                .isInstanceOfSatisfying(
                    NonFiniteException.class,
                    e -> assertThat(e.parameters()).containsExactly("p2"));
            assertThatThrownBy(twins.single::step).isInstanceOf(NonFiniteException.class);
            twins.assertSame("a fault");
            twins.train(1);
            twins.sharded.synchronize();
            twins.assertSame("a step after a fault");
          }
        });
  }

  @Test
  void allWorkersSkipAndBackOffTogether() {
    run(
        2,
        (worker, device) -> {
          LossScaling scaling = LossScaling.dynamic().withInitialScale(8);
          try (Twins twins = new Twins(worker, device, ADAMW, b -> b.lossScaling(scaling))) {
            twins.backward();
            if (worker.rank() == 0) {
              poison(twins.toy.parameters().get(5).gradient(), 32);
            }
            poison(twins.sums.get(5), 32);
            twins.step();
            assertThat(twins.sharded.report().skipped()).isTrue();
            assertThat(twins.sharded.lossScale().toFloatArray()).containsExactly(4);
            twins.train(1);
            twins.assertSame("a skip");

            poison(twins.toy.parameters().get(5).gradient(), 32);
            for (int skips = 1; skips < 50; skips++) {
              twins.sharded.step();
            }
            assertThatThrownBy(twins.sharded::step).hasMessageContaining("50 steps in a row");
          }
        });
  }

  @Test
  void theCallersNormHookSeesTheSumOverTheShards() {
    run(
        2,
        (worker, device) -> {
          UnaryOperator<Optimizer.Builder> quadrupling =
              b ->
                  b.reduceNorm(
                      (sum, _) -> sum.copyFrom(new double[] {4 * sum.toDoubleArray()[0] + 9}));
          try (Twins twins = new Twins(worker, device, ADAMW, quadrupling)) {
            twins.train(1);
            assertThat(twins.sharded.report().gradientNorm())
                .isCloseTo(twins.single.report().gradientNorm(), within(1e-4));
          }
        });
  }

  @Test
  void averagesSwapInAndOutOnEveryWorker() {
    run(
        3,
        (worker, device) -> {
          try (Twins twins = new Twins(worker, device, ADAMW, b -> b.averageWeights(0.5))) {
            twins.train(2);
            float[] trained = twins.toy.weights();
            twins.sharded.swapInAverage();
            twins.single.swapInAverage();
            twins.assertSame("the average");
            assertThat(twins.toy.weights()).isNotEqualTo(trained);
            assertThatThrownBy(twins.sharded::step).hasMessageContaining("swapped in");
            twins.sharded.swapOutAverage();
            assertThat(twins.toy.weights()).isEqualTo(trained);
            assertThatThrownBy(twins.sharded::swapOutAverage)
                .hasMessageContaining("not swapped in");
            twins.sharded.swapInAverage();
            twins.sharded.close();
            assertThat(twins.toy.weights()).isEqualTo(trained);
          }
        });
  }
}
