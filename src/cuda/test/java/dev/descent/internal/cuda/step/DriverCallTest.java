package dev.descent.internal.cuda.step;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.step;
import static dev.descent.contract.Fixtures.tensor;
import static dev.descent.contract.Fixtures.weights;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.LossScaling;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.OutOfDeviceMemoryException;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.internal.cuda.Emulator;
import dev.descent.internal.cuda.Emulator.Counts;
import dev.descent.internal.cuda.NeedsCuda;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** What a step asks of the driver, as the emulator counts it. */
@NeedsCuda(emulator = true)
class DriverCallTest {
  private final Device device = Device.cuda(0);

  @AfterEach
  void close() {
    device.close();
  }

  @Test
  void anyNumberOfTensorsAndGroupsTakeOneUpdateAndNoWait() {
    Optimizer optimizer =
        Optimizer.builder(device)
            .add(Rule.adamW(1), matrices("a", 500))
            .add(Rule.adam(2), matrices("b", 500))
            .schedule(Schedule.warmup(10))
            .gradientScale(0.5)
            .clipValue(1)
            .averageWeights(0.9)
            .zeroGradients()
            .build();
    assertThat(warmStep(optimizer)).isEqualTo(new Counts(2, 0, 0, 0));
  }

  @Test
  void theNormAddsOneLaunch() {
    Optimizer optimizer =
        Optimizer.builder(device)
            .add(Rule.adamW(1), matrices("a", 100))
            .clipNorm(1)
            .lossScaling(LossScaling.dynamic())
            .build();
    assertThat(warmStep(optimizer)).isEqualTo(new Counts(3, 0, 0, 0));
    assertThat(Emulator.count(optimizer::lossScale).waits()).isZero();
    assertThat(Emulator.count(optimizer::report).waits()).isPositive();
  }

  @Test
  void lambTakesTwoMoreLaunchesForAllItsNorms() {
    Optimizer optimizer = Optimizer.builder(device).add(Rule.lamb(1), matrices("a", 100)).build();
    assertThat(warmStep(optimizer)).isEqualTo(new Counts(4, 0, 0, 0));
  }

  @Test
  void muonBatchesMatricesOfOneShape() {
    Optimizer optimizer = Optimizer.builder(device).add(Rule.muon(1), matrices("a", 100)).build();
    assertThat(warmStep(optimizer)).isEqualTo(new Counts(4 + 4 + 5 * 4, 0, 0, 0));
  }

  @Test
  void adafactorTakesFourMoreLaunchesForAllItsTensors() {
    Optimizer optimizer =
        Optimizer.builder(device).add(Rule.adafactor(1), matrices("a", 100)).build();
    assertThat(warmStep(optimizer)).isEqualTo(new Counts(6, 0, 0, 0));
  }

  @Test
  void newRatesAndAddressesShareOneMoreLaunch() {
    List<Parameter> parameters = matrices("a", 200);
    Optimizer optimizer = Optimizer.builder(device).add(Rule.adamW(1), parameters).build();
    optimizer.step();
    Tensor gradient = device.allocate(DType.F32, 2, 3);
    Counts counts =
        Emulator.count(
            () -> {
              parameters.forEach(parameter -> optimizer.setGradient(parameter.name(), gradient));
              optimizer.setLearningRate(0, 2);
              optimizer.step();
            });
    assertThat(counts).isEqualTo(new Counts(3, 0, 0, 0));
  }

  @Test
  void aFaultComesFromTheFirstCallThatCanSeeItAfterThatCallsOwnStep() {
    Parameter parameter = parameter(device, "w", DType.F32, new float[2]);
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).build();
    Tensor good = tensor(device, DType.F32, new float[] {1, 1});
    step(optimizer, parameter, Float.NaN, 1);
    optimizer.setGradient("w", good);
    optimizer.step();
    Emulator.catchUp();
    assertThatThrownBy(optimizer::step).isInstanceOf(NonFiniteException.class);
    optimizer.synchronize();
    assertThat(weights(parameter)).containsExactly(-2, -3);
  }

  @Test
  void runningOutOfMemoryAtAnyPointOfABuildLeaksNothing() {
    Optimizer.Builder builder =
        Optimizer.builder(device)
            .add(Rule.muon(1), matrices("a", 9))
            .add(Rule.adam(1), matrices("b", 9));
    Tensor rows = device.allocate(DType.I32, 50);
    builder.add(
        Rule.sgd(1),
        List.of(
            Parameter.sparse(
                "table",
                device.allocate(DType.F32, 4, 2),
                rows,
                device.allocate(DType.F32, 50, 2))));
    long before = Emulator.liveBytes();
    long hostBefore = Emulator.get(Emulator.Value.LIVE_HOST_BYTES);
    Optimizer fits = builder.build();
    long needed = Emulator.liveBytes() - before;
    fits.close();
    for (long room = 0; room < needed; room += needed / 100) {
      try (Emulator.Setting _ = Emulator.leaveFree(room)) {
        assertThatThrownBy(builder::build).isInstanceOf(OutOfDeviceMemoryException.class);
      }
      assertThat(Emulator.liveBytes()).isEqualTo(before);
    }
    assertThat(Emulator.get(Emulator.Value.LIVE_HOST_BYTES)).isEqualTo(hostBefore);
  }

  @Test
  void stateBytesAreWhatTheDeviceHoldsButForSmallTables() {
    Parameter matrix = parameter(device, "w", DType.BF16, new float[512 * 256], 512, 256);
    long before = Emulator.liveBytes();
    Optimizer optimizer = builderOf(Rule.muon(1), matrix).storage(Storage.COMPACT).build();
    assertThat(Emulator.liveBytes() - before)
        .isBetween(optimizer.stateBytes(), optimizer.stateBytes() + 2048);
  }

  private static Counts warmStep(Optimizer optimizer) {
    optimizer.step();
    return Emulator.count(optimizer::step);
  }

  private List<Parameter> matrices(String prefix, int count) {
    Tensor flat = device.allocate(DType.F32, 12L * count);
    return IntStream.range(0, count)
        .mapToObj(
            i ->
                new Parameter(prefix + i, flat.slice(12L * i, 2, 3), flat.slice(12L * i + 6, 2, 3)))
        .toList();
  }
}
