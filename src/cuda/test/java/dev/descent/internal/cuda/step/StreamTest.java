package dev.descent.internal.cuda.step;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static dev.descent.contract.Fixtures.tensor;
import static dev.descent.contract.Fixtures.weights;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.LossScaling;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.CudaGraph;
import dev.descent.internal.cuda.CudaStream;
import dev.descent.internal.cuda.NeedsCuda;
import dev.descent.internal.device.BackendDevice;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Steps on the caller's stream, in the caller's graph, and on the caller's memory. */
@NeedsCuda
class StreamTest {
  private final Device device = Device.cuda(0);
  private final CudaStream stream = ((CudaBackend) BackendDevice.backendOf(device)).newStream();

  @AfterEach
  void close() {
    stream.close();
    device.close();
  }

  @Test
  void updatesForeignMemoryInPlace() {
    Tensor owner = tensor(device, DType.F32, new float[] {9, 1, 2, 10, 20});
    Tensor weight = device.wrap(MemorySegment.ofAddress(owner.address() + 4), DType.F32, 2);
    Tensor gradient = device.wrap(MemorySegment.ofAddress(owner.address() + 12), DType.F32, 2);
    builderOf(Rule.sgd(0.5), new Parameter("w", weight, gradient)).build().step(stream.handle());
    assertThat(owner.toFloatArray()).containsExactly(9, -4, -8, 10, 20);
  }

  @Test
  void ratesAndAddressesStayRightWhenTheHostRunsFarAhead() {
    List<Parameter> parameters = IntStream.range(0, 300).mapToObj(i -> vector("p" + i, 0)).toList();
    Tensor gradients = tensor(device, DType.F32, new float[] {1, 10, 100});
    Optimizer optimizer = Optimizer.builder(device).add(Rule.sgd(1), parameters).build();
    float expected = 0;
    for (int t = 0; t < 60; t++) {
      Tensor gradient = gradients.slice(t % 3, 1);
      parameters.forEach(parameter -> optimizer.setGradient(parameter.name(), gradient));
      optimizer.setLearningRate(0, t);
      optimizer.step(stream.handle());
      expected -= t * (float) Math.pow(10, t % 3);
    }
    for (Parameter parameter : parameters) {
      assertThat(weights(parameter)).containsExactly(expected);
    }
  }

  @Test
  void aReplayedGraphEqualsEagerStepsCountersScheduleAndSkipsIncluded() {
    Optimizer eager = everything();
    Optimizer captured = everything();
    try (CudaGraph graph = CudaGraph.capture(stream, () -> captured.step(stream.handle()))) {
      for (int t = 0; t < 8; t++) {
        for (Optimizer optimizer : List.of(eager, captured)) {
          for (Parameter parameter : optimizer.parameters()) {
            float[] gradient = gaussian(t, (int) parameter.gradient().size());
            gradient[0] = t == 2 ? Float.NaN : gradient[0];
            parameter.gradient().copyFrom(gradient);
          }
          optimizer.setLearningRate(0, t < 5 ? 0.1 : 0.01);
          optimizer.setRule(
              1, Rule.lamb(0.1).withBetas(0.9 - 0.1 * t, 0.99).withWeightDecay(t % 2));
          optimizer.setRule(2, Rule.muon(0.1).withMomentum(0.1 * t));
          optimizer.setGradientScale(1.0 / (1 + t % 3));
          optimizer.publishLearningRates(stream.handle());
        }
        eager.step(stream.handle());
        graph.replay(stream.handle());
        assertThat(captured.report()).isEqualTo(eager.report());
      }
    }
    assertThat(captured.report().steps()).isEqualTo(7);
    assertThat(snapshot(captured)).isEqualTo(snapshot(eager));
  }

  @Test
  void aReplayedStepInPartsEqualsEagerWholeSteps() {
    Optimizer eager = withoutGlobalNorm();
    Optimizer captured = withoutGlobalNorm();
    List<Parameter> parameters = captured.parameters();
    parameters.forEach(parameter -> captured.setGradient(parameter.name(), null));
    Runnable inParts =
        () -> {
          for (Parameter parameter : parameters.reversed()) {
            captured.partialStep(stream.handle());
            captured.setGradient(parameter.name(), parameter.gradient());
          }
          captured.step(stream.handle());
        };
    try (CudaGraph graph = CudaGraph.capture(stream, inParts)) {
      for (int t = 0; t < 3; t++) {
        for (List<Parameter> each : List.of(eager.parameters(), parameters)) {
          for (Parameter parameter : each) {
            parameter.gradient().copyFrom(gaussian(t, (int) parameter.gradient().size()));
          }
        }
        eager.step(stream.handle());
        graph.replay(stream.handle());
        assertThat(captured.report()).isEqualTo(eager.report());
        assertThat(captured.parameterReports()).isEqualTo(eager.parameterReports());
      }
    }
    parameters.forEach(parameter -> captured.setGradient(parameter.name(), parameter.gradient()));
    assertThat(captured.report().steps()).isEqualTo(3);
    assertThat(snapshot(captured)).isEqualTo(snapshot(eager));
  }

  @Test
  void aGraphKeepsItsOwnGradientsAmongEagerSteps() {
    Parameter parameter = vector("w", 0);
    parameter.gradient().copyFrom(new float[] {1});
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).build();
    try (CudaGraph graph = CudaGraph.capture(stream, () -> optimizer.step(stream.handle()))) {
      optimizer.setGradient("w", tensor(device, DType.F32, new float[] {100}));
      for (int t = 0; t < 2; t++) {
        optimizer.step(stream.handle());
        graph.replay(stream.handle());
      }
      assertThat(weights(parameter)).containsExactly(-202);
    }
  }

  @Test
  void aRateThatALoadBringsBackReachesAGraph(@TempDir Path folder) {
    Optimizer saved = builderOf(Rule.sgd(1), vector("w", 0)).build();
    saved.setLearningRate(0, 0.25);
    saved.save(folder.resolve("run"));
    Parameter parameter = vector("w", 0);
    parameter.gradient().copyFrom(new float[] {1});
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).build();
    try (CudaGraph graph = CudaGraph.capture(stream, () -> optimizer.step(stream.handle()))) {
      optimizer.load(folder.resolve("run"));
      graph.replay(stream.handle());
      assertThat(weights(parameter)).containsExactly(-0.25f);
    }
  }

  @Test
  void aLoadThatAGraphCouldNotFollowChangesNothing(@TempDir Path folder) {
    Rule muon = Rule.muon(0.1).withNewtonSchulzSteps(1);
    Optimizer saved =
        builderOf(muon, parameter(device, "w", DType.F32, gaussian(0, 4), 2, 2)).build();
    saved.setRule(0, Rule.muon(0.1).withNewtonSchulzSteps(2));
    saved.save(folder.resolve("run"));
    Parameter parameter = parameter(device, "w", DType.F32, gaussian(1, 4), 2, 2);
    Optimizer optimizer = builderOf(muon, parameter).build();
    try (CudaGraph _ = CudaGraph.capture(stream, () -> optimizer.step(stream.handle()))) {
      assertThatThrownBy(() -> optimizer.load(folder.resolve("run")))
          .hasMessageContainingAll("Newton-Schulz", "CUDA graph");
      assertThat(weights(parameter)).isEqualTo(gaussian(1, 4));
      optimizer.step();
      assertThat(optimizer.report().steps()).isEqualTo(1);
    }
  }

  @Test
  void aRateIsNeverFrozenIntoAGraph() {
    Optimizer optimizer = builderOf(Rule.sgd(1), vector("w", 0)).build();
    optimizer.setLearningRate(0, 2);
    assertThatThrownBy(() -> CudaGraph.capture(stream, () -> optimizer.step(stream.handle())))
        .isInstanceOf(IllegalStateException.class)
        .hasMessageContaining("publishLearningRates");
  }

  @Test
  void aGradientScaleIsNeverFrozenIntoAGraph() {
    Optimizer optimizer = builderOf(Rule.sgd(1), vector("w", 0)).build();
    optimizer.setGradientScale(2);
    assertThatThrownBy(() -> CudaGraph.capture(stream, () -> optimizer.step(stream.handle())))
        .hasMessageContaining("publishLearningRates");
  }

  @Test
  void noParameterJoinsOnceAGraphHoldsAStep() {
    Optimizer optimizer = builderOf(Rule.sgd(1), vector("w", 0)).build();
    try (CudaGraph _ = CudaGraph.capture(stream, () -> optimizer.step(stream.handle()))) {
      assertThatThrownBy(() -> optimizer.add(0, List.of(vector("late", 0))))
          .hasMessageContaining("CUDA graph");
    }
  }

  private Optimizer everything() {
    Tensor rows = tensor(device, DType.I32, new float[] {3, 1, 3});
    Parameter table =
        Parameter.sparse(
            "table", device.allocate(DType.F32, 5, 2), rows, device.allocate(DType.F32, 3, 2));
    return builderOf(Rule.adamW(0.1), parameter(device, "w", DType.BF16, gaussian(0, 5000)))
        .add(Rule.lamb(0.1), List.of(vector("lamb", 1, 2, 3)))
        .add(Rule.muon(0.1), List.of(parameter(device, "muon", DType.F32, gaussian(0, 64), 8, 8)))
        .add(Rule.adam(0.1), List.of(table), Storage.FULL)
        .storage(Storage.COMPACT)
        .clipNorm(1)
        .lossScaling(LossScaling.dynamic().withInitialScale(4).withGrowth(2, 3))
        .schedule(Schedule.cosine(4, 0.1).withWarmup(2))
        .zeroGradients()
        .build();
  }

  private Optimizer withoutGlobalNorm() {
    return builderOf(Rule.adamW(0.1), parameter(device, "w", DType.BF16, gaussian(0, 5000)))
        .add(Rule.lamb(0.1), List.of(vector("lamb", 1, 2, 3)))
        .add(Rule.muon(0.1), List.of(parameter(device, "muon", DType.F32, gaussian(0, 64), 8, 8)))
        .storage(Storage.COMPACT)
        .schedule(Schedule.warmup(4))
        .averageWeights(0.5)
        .measureParameters()
        .build();
  }

  private Parameter vector(String name, float... weights) {
    return parameter(device, name, DType.F32, weights);
  }
}
