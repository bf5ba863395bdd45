package dev.descent.internal.cuda.step;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static dev.descent.contract.Fixtures.tensor;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.LossScaling;
import dev.descent.Optimizer;
import dev.descent.OutOfDeviceMemoryException;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.contract.RuleTable;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.CudaGraph;
import dev.descent.internal.cuda.CudaStream;
import dev.descent.internal.cuda.Emulator;
import dev.descent.internal.cuda.Emulator.Value;
import dev.descent.internal.cuda.NeedsCuda;
import dev.descent.internal.device.BackendDevice;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/** State in pinned host memory gives the bits of state on the GPU. */
@NeedsCuda
class OffloadTest {
  private static final int ROWS = 67;
  private static final int SIZE = ROWS * 63;
  private static final long ALL_ON_THE_GPU = Long.MAX_VALUE;

  private final Device device = Device.cuda(0);

  @TempDir Path folder;

  @AfterEach
  void close() {
    device.close();
  }

  static Stream<Rule> oneOfEachRule() {
    Set<String> seen = new HashSet<>();
    return RuleTable.rows().stream().map(RuleTable.Row::rule).filter(rule -> seen.add(rule.name()));
  }

  @ParameterizedTest
  @MethodSource("oneOfEachRule")
  void everyRuleAndStorageGivesTheSameBits(Rule rule) {
    List<Map<String, String>> outcomes = new ArrayList<>();
    for (long deviceBytes : new long[] {ALL_ON_THE_GPU, 0}) {
      Optimizer.Builder builder = Optimizer.builder(device).offload(deviceBytes).clipNorm(1);
      builder.add(rule, List.of(matrix("full", DType.F16)), Storage.FULL);
      builder.add(rule, List.of(matrix("bf16", DType.F32)), Storage.BF16);
      builder.add(rule, List.of(matrix("compact", DType.BF16)), Storage.COMPACT);
      Optimizer optimizer = builder.build();
      assertThat(optimizer.toString().contains("offloaded")).isEqualTo(deviceBytes == 0);
      train(optimizer, 0, 3, optimizer::step);
      assertThat(optimizer.report().steps()).isEqualTo(2);
      outcomes.add(snapshot(optimizer));
    }
    assertThat(outcomes.get(1)).isEqualTo(outcomes.get(0));
  }

  @Test
  void aGraphReplaysOffloadedSteps() {
    Optimizer fits = mixed(ALL_ON_THE_GPU);
    Optimizer offloaded = mixed(0);
    train(fits, 0, 4, fits::step);
    try (CudaStream stream = ((CudaBackend) BackendDevice.backendOf(device)).newStream();
        CudaGraph graph = CudaGraph.capture(stream, () -> offloaded.step(stream.handle()))) {
      train(offloaded, 0, 4, () -> graph.replay(stream.handle()));
    }
    assertThat(snapshot(offloaded)).isEqualTo(snapshot(fits));
  }

  @Test
  void aCheckpointMovesBetweenAnyLimits() {
    Optimizer whole = mixed(ALL_ON_THE_GPU);
    train(whole, 0, 6, whole::step);
    Path file = folder.resolve("run.safetensors");
    long[] limits = {0, ALL_ON_THE_GPU, whole.stateBytes() - 5L * SIZE};
    Optimizer resumed = whole;
    for (int part = 0; part < limits.length; part++) {
      resumed = mixed(limits[part]);
      if (part > 0) {
        resumed.load(file);
      }
      train(resumed, 2 * part, 2 * part + 2, resumed::step);
      resumed.save(file);
    }
    assertThat(snapshot(resumed)).isEqualTo(snapshot(whole));
  }

  @Test
  @NeedsCuda(emulator = true)
  void stateLargerThanTheGpuTrainsAndSwapsInItsAverage() {

    Optimizer fits = builderOf(Rule.adamW(0.1), matrix("w", DType.F32)).averageWeights(0.5).build();
    Optimizer.Builder builder =
        builderOf(Rule.adamW(0.1), matrix("w", DType.F32)).averageWeights(0.5);
    train(fits, 2, 4, fits::step);
    fits.swapInAverage();
    try (var _ = Emulator.leaveFree(6L * SIZE)) {
      assertThatThrownBy(builder::build)
          .isInstanceOf(OutOfDeviceMemoryException.class)
          .hasMessageContaining("builder.offload(deviceBytes)");
      assertThatThrownBy(builder.offload(9L * SIZE)::build)
          .hasMessageContaining("offload(deviceBytes) less than " + 9L * SIZE);
      Optimizer offloaded = builder.offload(5L * SIZE).build();
      assertThat(offloaded.stateBytes()).isEqualTo(builder.stateBytes()).isEqualTo(12L * SIZE);
      train(offloaded, 2, 4, offloaded::step);
      offloaded.swapInAverage();
      assertThat(snapshot(offloaded)).isEqualTo(snapshot(fits));
      fits.swapOutAverage();
      offloaded.swapOutAverage();
      assertThat(snapshot(offloaded)).isEqualTo(snapshot(fits));
      assertThat(Emulator.count(offloaded::step)).isEqualTo(new Emulator.Counts(2, 0, 0, 0));
    }
  }

  @ParameterizedTest
  @CsvSource({"0, 0", "16883, 0", "16884, 16884", "33767, 16884", "33768, 33768"})
  @NeedsCuda(emulator = true)
  void theLimitIsMetToTheByte(long deviceBytes, long onTheGpu) {
    long before = pinnedBytes();
    Optimizer optimizer =
        builderOf(Rule.adam(1), matrix("w", DType.F32)).offload(deviceBytes).build();
    assertThat(optimizer.stateBytes() - (pinnedBytes() - before)).isCloseTo(onTheGpu, within(64L));
  }

  @Test
  @NeedsCuda(emulator = true)
  void laterParametersAndWorkingMemoryCountTowardsTheLimit() {
    List<Parameter> matrices =
        IntStream.range(0, 6).mapToObj(i -> matrix("w" + i, DType.F32)).toList();
    Optimizer.Builder builder =
        Optimizer.builder(device)
            .add(Rule.muon(1), matrices.subList(0, 1))
            .add(Rule.adam(1), List.of());
    long limit = builder.stateBytes() + 13L * SIZE;
    long before = Emulator.liveBytes();
    Optimizer optimizer = builder.offload(limit).build();
    matrices.subList(1, 6).forEach(matrix -> optimizer.add(1, List.of(matrix)));
    assertThat(Emulator.liveBytes() - before).isBetween(limit - 4L * SIZE, limit + 4096);
  }

  @Test
  @NeedsCuda(emulator = true)
  void runningOutOfPinnedMemoryLeaksNothing() {
    Optimizer.Builder builder = builderOf(Rule.adam(1), matrix("w", DType.BF16)).offload(4L * SIZE);
    List<Long> before = List.of(Emulator.liveBytes(), pinnedBytes());
    for (long room = 0; room < 6L * SIZE; room += SIZE) {
      try (var _ = Emulator.set(Value.HOST_MEMORY_LIMIT, pinnedBytes() + room)) {
        assertThatThrownBy(builder::build)
            .isInstanceOf(OutOfDeviceMemoryException.class)
            .hasMessageStartingWith("Out of pinned host memory")
            .hasMessageNotContaining("offload");
      }
      assertThat(List.of(Emulator.liveBytes(), pinnedBytes())).isEqualTo(before);
    }
    builder.build().close();
    assertThat(List.of(Emulator.liveBytes(), pinnedBytes())).isEqualTo(before);
  }

  /** The two velocities share one allocation, and the second starts 2 GiB into it. */
  @Test
  @Tag("huge")
  void stateOfMoreThanTwoGibibytesIsOffloaded() {
    Parameter frozen = new Parameter("frozen", device.allocate(DType.BF16, 1L << 29), null);
    Parameter last = parameter(device, "last", DType.F32, new float[] {3, 4});
    last.gradient().copyFrom(new float[] {1, 2});
    Optimizer optimizer =
        Optimizer.builder(device).add(Rule.momentum(1), List.of(frozen, last)).offload(0).build();

    optimizer.step();

    assertThat(last.weight().toFloatArray()).containsExactly(2, 2);
    assertThat(optimizer.state("last").get("velocity").toFloatArray()).containsExactly(1, 2);
  }

  @Test
  void aNegativeLimitIsRefused() {
    assertThatThrownBy(() -> Optimizer.builder(device).offload(-1))
        .hasMessageContaining("deviceBytes is -1");
  }

  /** Step 1 has a NaN, and so is skipped. */
  private static void train(Optimizer optimizer, int from, int to, Runnable step) {
    for (int t = from; t < to; t++) {
      for (Parameter parameter : optimizer.parameters()) {
        float[] gradient = gaussian(t, (int) parameter.gradient().size());
        gradient[0] = t == 1 ? Float.NaN : gradient[0];
        parameter.gradient().copyFrom(gradient);
      }
      step.run();
    }
  }

  private Optimizer mixed(long deviceBytes) {
    Tensor rows = tensor(device, DType.I32, new float[] {3, 1, 3});
    Parameter table =
        Parameter.sparse(
            "table", device.allocate(DType.F32, 5, 2), rows, device.allocate(DType.F32, 3, 2));
    return builderOf(Rule.adamW(0.1), matrix("w", DType.BF16))
        .add(Rule.muon(0.1), List.of(parameter(device, "muon", DType.F32, gaussian(0, 64), 8, 8)))
        .add(Rule.adagrad(0.1).withInitialAccumulator(0.1), List.of(table), Storage.FULL)
        .storage(Storage.COMPACT)
        .lossScaling(LossScaling.dynamic().withInitialScale(4))
        .clipNorm(1)
        .offload(deviceBytes)
        .build();
  }

  private Parameter matrix(String name, DType type) {
    return parameter(device, name, type, gaussian(0, SIZE), ROWS, SIZE / ROWS);
  }

  private static long pinnedBytes() {
    return Emulator.get(Value.LIVE_HOST_BYTES);
  }
}
