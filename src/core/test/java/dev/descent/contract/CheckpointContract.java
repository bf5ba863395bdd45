package dev.descent.contract;

import static dev.descent.contract.Fixtures.bytes;
import static dev.descent.internal.checkpoint.Training.adamW;
import static dev.descent.internal.checkpoint.Training.bits;
import static dev.descent.internal.checkpoint.Training.largeAndSmall;
import static dev.descent.internal.checkpoint.Training.largestError;
import static dev.descent.internal.checkpoint.Training.overflow;
import static dev.descent.internal.checkpoint.Training.parameter;
import static dev.descent.internal.checkpoint.Training.train;
import static dev.descent.internal.checkpoint.Training.weight;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.CheckpointException;
import dev.descent.DType;
import dev.descent.Device;
import dev.descent.LossScaling;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/** What saving and loading do on every device. */
abstract class CheckpointContract extends Contract {
  private Path file;

  @BeforeEach
  void nameFile(@TempDir Path folder) {
    file = folder.resolve("run.safetensors");
  }

  static Stream<Arguments> precisions() {
    return Stream.of(DType.F32, DType.BF16, DType.F16)
        .flatMap(type -> Arrays.stream(Storage.values()).map(s -> Arguments.of(type, s)));
  }

  /** Returns every rule, and the options that add a state or change what one means. */
  static Stream<Rule> rules() {
    return Stream.concat(
        Rule.all().stream(),
        Stream.of(
            Rule.momentum(0.1).withDampening(0.5),
            Rule.nesterov(0.1).withLearningRateInVelocity(),
            Rule.adagrad(0.1).withInitialAccumulator(0.5),
            Rule.rmsprop(0.1).withCentering().withMomentum(0.5),
            Rule.adam(0.1).withAmsGrad()));
  }

  @ParameterizedTest
  @MethodSource("precisions")
  void resumingGivesTheSameBitsAsNeverStopping(DType type, Storage storage) {
    Optimizer first = train(withEveryStage(device, type, storage).seed(-7).build(), 0, 2);
    overflow(first);
    train(first, 2, 4).save(file);
    Optimizer resumed = withEveryStage(device, type, storage).seed(99).build();
    resumed.load(file);
    assertThat(bits(resumed)).isEqualTo(bits(first));
    assertThat(bits(train(resumed, 4, 7))).isEqualTo(bits(train(first, 4, 7)));
  }

  @ParameterizedTest
  @MethodSource("rules")
  void everyRuleGoesBackToItsCheckpoint(Rule rule) {
    Optimizer optimizer =
        Optimizer.builder(device)
            .add(rule, List.of(parameter(device, "w", DType.F32, 5, 9)))
            .build();
    train(optimizer, 0, 2).save(file);
    Map<String, Object> expected = bits(train(optimizer, 2, 4));
    optimizer.load(file);
    assertThat(bits(train(optimizer, 2, 4))).isEqualTo(expected);
  }

  @Test
  void aFileMovesToTheCpuAndBack() {
    Optimizer first = train(withEveryStage(device, DType.BF16, Storage.COMPACT).build(), 0, 3);
    first.save(file);
    try (Device cpu = Device.cpu(1)) {
      Optimizer guest = withEveryStage(cpu, DType.BF16, Storage.COMPACT).build();
      guest.load(file);
      assertThat(bits(guest)).isEqualTo(bits(first));
      train(guest, 3, 4).save(file);
      first.load(file);
      assertThat(bits(first)).isEqualTo(bits(guest));
    }
  }

  @ParameterizedTest
  @CsvSource({
    "FULL, BF16, 0.004, 0.004",
    "FULL, COMPACT, 0.0625, 0.00004",
    "BF16, FULL, 0, 0",
    "BF16, COMPACT, 0.0625, 0",
    "COMPACT, FULL, 0, 0",
    "COMPACT, BF16, 0.004, 0.004"
  })
  void anotherStorageGetsTheNearestValues(
      Storage from, Storage to, float stateError, float masterError) {
    Optimizer first = train(withEveryStage(device, DType.BF16, from).build(), 0, 3);
    first.save(file);
    Optimizer second = train(withEveryStage(device, DType.BF16, to).build(), 5, 6);
    second.load(file);
    for (String state : List.of("firstMoment", "secondMoment")) {
      float[] expected = Fixtures.state(first, "large", state);
      float[] actual = Fixtures.state(second, "large", state);
      // Only the signed compact code has a fixed step near zero. Every other error is relative.
      boolean hasFixedStep = to == Storage.COMPACT && state.equals("firstMoment");
      float nearZero = hasFixedStep ? largestError(new float[expected.length], expected) / 256 : 0;
      for (int i = 0; i < expected.length; i++) {
        assertThat(Math.abs(actual[i] - expected[i]))
            .isLessThanOrEqualTo(stateError * Math.abs(expected[i]) + nearZero);
      }
    }
    assertThat(bytes(weight(second, "large"))).isEqualTo(bytes(weight(first, "large")));
    assertThat(largestError(master(second), master(first))).isLessThanOrEqualTo(masterError);
  }

  @Test
  void stateAloneLoadsOnlyOntoItsOwnWeights() {
    Optimizer first = train(adamW(device).build(), 0, 2);
    first.saveState(file);
    Optimizer second = adamW(device).build();
    weight(second, "large").copyFrom(weight(first, "large").toFloatArray());
    Map<String, Object> before = bits(second);
    assertThatThrownBy(() -> second.load(file))
        .isInstanceOf(CheckpointException.class)
        .hasMessageContaining("'small' does not have the weights");
    assertThat(bits(second)).isEqualTo(before);
    weight(second, "small").copyFrom(weight(first, "small").toFloatArray());
    second.load(file);
    assertThat(bits(second)).isEqualTo(bits(first));
    assertThat(file.toFile().length()).isLessThan(first.stateBytes() + 2000);
  }

  @Test
  void gradientsNeedNotBeAlive() {
    Optimizer optimizer = train(adamW(device).build(), 0, 1);
    Map<String, Object> expected = bits(optimizer);
    optimizer.parameters().forEach(parameter -> parameter.gradient().close());
    optimizer.saveState(file);
    optimizer.setStepCount("large", 0);
    optimizer.load(file);
    assertThat(bits(optimizer)).isEqualTo(expected);
  }

  @Test
  void anAverageThatTheFileLacksStartsFromTheLoadedWeights() {
    Optimizer plain = train(largeAndSmall(device, Rule.adamW(0.01), DType.BF16).build(), 0, 2);
    plain.save(file);
    Optimizer averaging =
        largeAndSmall(device, Rule.adamW(0.01), DType.BF16).averageWeights(0.9).build();
    averaging.load(file);
    assertThat(averaging.state("large").get("average").toFloatArray())
        .isEqualTo(weight(plain, "large").toFloatArray());
    train(averaging, 2, 3).save(file);
    plain.load(file);
    assertThat(bits(averaging)).containsAllEntriesOf(bits(plain));
  }

  @Test
  void nothingIsSavedOrLoadedWhileTheAverageIsSwappedIn() {
    Optimizer optimizer = train(adamW(device).averageWeights(0.9).build(), 0, 1);
    optimizer.swapInAverage();
    assertThatIllegalStateException().isThrownBy(() -> optimizer.save(file));
    assertThatIllegalStateException().isThrownBy(() -> optimizer.saveState(file));
    assertThatIllegalStateException().isThrownBy(() -> optimizer.load(file));
    assertThat(file).doesNotExist();
  }

  @Test
  void saveDoesItsJobAndAFaultIsThrownOnceByThen() {
    Optimizer optimizer = train(adamW(device).build(), 0, 1);
    int faults = 0;
    for (Runnable call : List.<Runnable>of(() -> overflow(optimizer), () -> optimizer.save(file))) {
      try {
        call.run();
      } catch (NonFiniteException _) {
        faults++;
      }
    }
    assertThat(faults).isEqualTo(1);
    Optimizer resumed = adamW(device).build();
    resumed.load(file);
    assertThat(bits(resumed)).isEqualTo(bits(optimizer));
  }

  private static Optimizer.Builder withEveryStage(Device device, DType type, Storage storage) {
    return largeAndSmall(device, Rule.adamW(0.01), type)
        .storage(storage)
        .lossScaling(LossScaling.dynamic().withInitialScale(4).withGrowth(2, 3))
        .schedule(Schedule.cosine(10, 0.1))
        .averageWeights(0.9);
  }

  private static float[] master(Optimizer optimizer) {
    float[] values = weight(optimizer, "large").toFloatArray();
    Map<String, Tensor> state = optimizer.state("large");
    Tensor extra = state.getOrDefault("residual", state.get("correction"));
    float[] low = extra == null ? new float[values.length] : extra.toFloatArray();
    int unit = state.containsKey("correction") ? 256 : 1;
    for (int i = 0; i < values.length; i++) {
      values[i] = Float.intBitsToFloat(Float.floatToIntBits(values[i]) + unit * (int) low[i]);
    }
    return values;
  }
}
