package dev.descent.distributed;

import static dev.descent.DType.BF16;
import static dev.descent.DType.F32;
import static dev.descent.DType.I32;
import static dev.descent.distributed.StepTest.run;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Tensor;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A mistake on one worker throws on all, changes nothing, and leaves them connected. */
class RefusalTest {
  private static final Rule RULE = Rule.adamW(0.01);

  private static Optimizer.Builder builder(Device device, List<Parameter> parameters) {
    return Optimizer.builder(device).add(RULE, parameters);
  }

  @Test
  void workersWhoseParametersDifferAreRefused() {
    run(
        3,
        (worker, device) -> {
          List<Parameter> usual = new Toy(device, F32, 0).parameters();
          Map<String, List<Parameter>> odd =
              Map.of(
                  "'p5' (F32[3, 11], FULL storage, group 0), worker 2 has no more parameters",
                  usual.subList(0, 5),
                  "worker 2 has parameter 'p5'",
                  usual.reversed(),
                  "worker 2 has parameter 'p0' (BF16",
                  new Toy(device, BF16, 0).parameters());
          for (String message : odd.keySet().stream().sorted().toList()) {
            List<Parameter> own = worker.rank() == 2 ? odd.get(message) : usual;
            assertThatIllegalArgumentException()
                .isThrownBy(() -> worker.shard(builder(device, own)))
                .withMessageContaining(message);
          }
        });
  }

  @Test
  void workersWhoseSettingsDifferAreRefused() {
    run(
        2,
        (worker, device) -> {
          List<Parameter> parameters = new Toy(device, F32, 0).parameters();
          Map<String, UnaryOperator<Optimizer.Builder>> odd =
              Map.of(
                  "clipNorm 2.0", b -> b.clipNorm(2),
                  "seed 5", b -> b.seed(5),
                  "zeroGradients true", b -> b.zeroGradients(),
                  "a schedule", b -> b.schedule(Schedule.linear(1, 0.5)));
          for (String message : odd.keySet().stream().sorted().toList()) {
            Optimizer.Builder usual = builder(device, parameters);
            Optimizer.Builder own = worker.rank() == 1 ? odd.get(message).apply(usual) : usual;
            assertThatIllegalArgumentException()
                .isThrownBy(() -> worker.shard(own))
                .withMessageContaining("worker 1 has " + message);
          }
        });
  }

  @Test
  void workersWhoseLongSchedulesDifferInAFewStepsAreRefused() {
    run(
        2,
        (worker, device) -> {
          Schedule schedule = Schedule.step(100_000, 30_000 + worker.rank(), 0.1);
          Optimizer.Builder builder =
              builder(device, new Toy(device, F32, 0).parameters()).schedule(schedule);
          assertThatIllegalArgumentException()
              .isThrownBy(() -> worker.shard(builder))
              .withMessageContaining("worker 1 has a schedule");
        });
  }

  @Test
  void workersWhoseFormulasDifferUnderOneNameAreRefused() {
    run(
        2,
        (worker, device) -> {
          Rule rule = Rule.custom("mine", 1, Map.of(), e -> e.gradient().mul(1 + worker.rank()));
          Optimizer.Builder builder =
              Optimizer.builder(device).add(rule, new Toy(device, F32, 0).parameters());
          assertThatIllegalArgumentException()
              .isThrownBy(() -> worker.shard(builder))
              .withMessageContaining("worker 1 has group 0's formula");
        });
  }

  @Test
  void sparseRowsAndOverlapsAreRefusedWhenBuilt() {
    run(
        1,
        (worker, device) -> {
          Tensor table = device.allocate(F32, 4, 2);
          Parameter sparse =
              Parameter.sparse("table", table, device.allocate(I32, 1), device.allocate(F32, 1, 2));
          assertThatIllegalArgumentException()
              .isThrownBy(
                  () -> worker.shard(Optimizer.builder(device).add(Rule.sgd(1), List.of(sparse))))
              .withMessageContaining("'table': sparse rows cannot be sharded");
          List<Parameter> tied =
              List.of(new Parameter("a", table, null), new Parameter("b", table, null));
          assertThatIllegalArgumentException()
              .isThrownBy(() -> worker.shard(builder(device, tied)))
              .withMessageContaining("overlaps");
          assertThatIllegalArgumentException()
              .isThrownBy(() -> worker.shard(builder(device, tied.subList(0, 1)), 0))
              .withMessageContaining("bucketBytes is 0");
        });
  }

  @Test
  void stateInTheCallersMemoryIsRefusedWhenBuilt() {
    run(
        2,
        (worker, device) -> {
          Parameter plain = new Parameter("w", device.allocate(F32, 8), null);
          Parameter withState = plain.withState(Map.of("firstMoment", device.allocate(F32, 8)));
          Parameter own = worker.rank() == 1 ? withState : plain;
          assertThatThrownBy(() -> worker.shard(builder(device, List.of(own))))
              .hasMessageContaining("'w': state in the caller's memory cannot be sharded");
        });
  }

  @Test
  void parametersThatJoinOrLeaveOnOneWorkerAreRefused() {
    run(
        2,
        (worker, device) -> {
          try (Twins twins = new Twins(worker, device, RULE, builder -> builder)) {
            ShardedOptimizer optimizer = twins.sharded;
            twins.train(1);
            Parameter late = new Parameter("late", device.allocate(F32, 8 + worker.rank()), null);
            assertThatIllegalArgumentException()
                .isThrownBy(() -> optimizer.add(0, List.of(late)))
                .withMessageContaining("worker 1 has parameter 'late' (F32[9]");
            assertThatIllegalArgumentException()
                .isThrownBy(() -> optimizer.add(0, twins.toy.parameters()))
                .withMessageContaining("names must be unique");
            twins.train(1);
            twins.assertSame("refused changes");
            optimizer.remove(List.of("p" + worker.rank()));
            assertThatThrownBy(optimizer::step).hasMessageContaining("have different parameters");
          }
        });
  }

  @Test
  void aCallOnOneWorkerAloneStopsStepsAndSavesUntilALoad(@TempDir Path folder) {
    Map<String, Consumer<Optimizer>> slips =
        new TreeMap<>(
            Map.of(
                "worker 0 has steps 1, worker 1 has steps 7", o -> o.setSchedulePosition(7),
                "worker 1 has stepCount 9 for 'p2'", o -> o.setStepCount("p2", 9)));
    run(
        2,
        (worker, device) -> {
          try (Twins twins = new Twins(worker, device, RULE, b -> b.averageWeights(0.5))) {
            ShardedOptimizer optimizer = twins.sharded;
            twins.train(1);
            optimizer.save(folder);
            slips.forEach(
                (message, slip) -> {
                  if (worker.rank() == 1) {
                    slip.accept(optimizer);
                  }
                  assertThatThrownBy(optimizer::step).hasMessageContaining(message);
                  assertThatThrownBy(optimizer::swapInAverage).hasMessageContaining(message);
                  assertThatThrownBy(() -> optimizer.save(folder)).hasMessageContaining(message);
                  twins.assertSame(message);
                  optimizer.load(folder);
                });
            if (worker.rank() == 0) {
              optimizer.setSchedulePosition(1); // What it is anyway.
            }
            twins.train(1);
            twins.assertSame("a harmless call");

            optimizer.remove(worker.rank() == 1 ? List.of("p2") : List.of());
            assertThatThrownBy(() -> optimizer.save(folder)).hasMessageContaining("'p2'");
            assertThatThrownBy(() -> optimizer.load(folder)).hasMessageContaining("'p2'");
            ShardedOptimizer.loadInto(twins.single, folder);
            assertThat(twins.single.report().steps()).isEqualTo(1);
          }
        });
  }

  @Test
  void aStepThatOneWorkerCannotTakeIsTakenByNone() {
    run(
        2,
        (worker, device) -> {
          try (Twins twins = new Twins(worker, device, RULE, builder -> builder)) {
            ShardedOptimizer optimizer = twins.sharded;
            boolean odd = worker.rank() == 1;
            twins.backward();

            Tensor freed = device.allocate(F32, 5, 7);
            optimizer.setGradient("p3", freed);
            if (odd) {
              freed.close();
            }
            assertThatThrownBy(optimizer::step)
                .isInstanceOf(odd ? IllegalStateException.class : WorkerException.class)
                .hasMessageContaining("'p3': its gradient is closed");
            optimizer.setGradient("p3", twins.toy.parameters().get(3).gradient());

            optimizer.setLearningRate(0, odd ? 0.5 : 0.01);
            assertThatThrownBy(optimizer::step).hasMessageContaining("different learning rates");
            optimizer.setLearningRate(0, 0.01);

            optimizer.setGradientScale(odd ? 0.5 : 1);
            assertThatThrownBy(optimizer::step).hasMessageContaining("gradient scales");
            optimizer.setGradientScale(1);
            assertThatIllegalArgumentException()
                .isThrownBy(() -> optimizer.setGradientScale(-3))
                .withMessageContaining("gradientScale is -3.0");

            assertThatThrownBy(odd ? optimizer::synchronize : optimizer::step)
                .hasMessageContainingAll("is in step", "is in synchronize");

            twins.step();
            twins.assertSame("refused steps");
            optimizer.close();
            assertThatThrownBy(optimizer::step).hasMessage("The optimizer is closed");
          }
        });
  }
}
