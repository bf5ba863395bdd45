package dev.descent.distributed;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.LoadReport;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.internal.cuda.NeedsCuda;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Steering, watching and resuming a sharded run. */
class LongRunTest {
  @TempDir Path temporary;

  @Test
  void theControlsHoldOnEveryWorker() {
    String folder = temporary.toString();
    StepTest.run(2, (worker, device) -> steerWatchAndResume(worker, device, Path.of(folder)));
  }

  @Test
  @NeedsCuda(emulator = true)
  void theyHoldOverNcclToo() {
    String folder = temporary.toString();
    WorkerProcesses.run(
        2,
        worker -> {
          try (Device device = Device.cuda(0)) {
            steerWatchAndResume(worker, device, Path.of(folder));
          }
        });
  }

  private static void steerWatchAndResume(Worker worker, Device device, Path folder) {
    Rule steered = Rule.adamW(0.003).withBetas(0.5, 0.9).withWeightDecay(0);
    try (Twins twins =
        new Twins(worker, device, Rule.adamW(0.01), b -> b.measureNorm().measureParameters())) {
      twins.train(1);
      twins.sharded.setRule(0, steered.withWeightDecay(worker.rank()));
      assertThatThrownBy(twins.sharded::step).hasMessageContaining("settings of a rule");
      twins.sharded.setRule(0, steered);
      twins.single.setRule(0, steered);
      twins.train(1);
      twins.assertSame(steered);
      assertThat(twins.sharded.parameterReports())
          .hasSameSizeAs(twins.toy.parameters())
          .usingRecursiveComparison()
          .withEqualsForType((x, y) -> Math.abs(x - y) <= 1e-5 * y, Double.class)
          .isEqualTo(twins.single.parameterReports());

      if (worker.rank() == 0) { // The last elements lie in the other worker's shard.
        StepTest.poison(twins.toy.parameters().get(5).gradient(), 32);
      }
      twins.sharded.step();
      assertThat(twins.sharded.report().nonFinite()).containsExactly("p5");
      assertThat(twins.sharded.toString()).startsWith("Worker " + worker.rank() + " of 2");
      twins.sharded.save(folder);

      Toy toy = new Toy(device, DType.F32, 9);
      Parameter head = new Parameter("head", device.allocate(DType.F32, 100), null);
      Optimizer.Builder builder =
          Optimizer.builder(device)
              .add(Rule.adamW(0.01), toy.parameters().subList(0, 5))
              .add(Rule.lion(1), List.of(head))
              .measureNorm();
      long planned = worker.stateBytes(builder);
      try (Optimizer resumed = worker.shard(builder)) {
        assertThat(resumed.stateBytes()).isEqualTo(planned);
        assertThat(resumed.loadMatching(folder))
            .isEqualTo(new LoadReport(Map.of(), List.of("head"), List.of("p5")));
        assertThat(resumed.rule(0)).isEqualTo(steered);
        assertThat(resumed.report().attemptedSteps()).isEqualTo(3);
        assertThat(toy.parameters().get(4).weight().toFloatArray())
            .isEqualTo(twins.toy.parameters().get(4).weight().toFloatArray());
      }
    }
  }
}
