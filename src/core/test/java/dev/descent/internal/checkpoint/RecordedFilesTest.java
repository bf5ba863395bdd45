package dev.descent.internal.checkpoint;

import static dev.descent.internal.checkpoint.Training.parameter;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import dev.descent.DType;
import dev.descent.LossScaling;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.contract.Fixtures;
import dev.descent.contract.Warnings;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * The committed files. Descent saved those whose names start with a version, and the others come
 * from test/python/record_checkpoints.py.
 */
class RecordedFilesTest extends OnCpu {
  private static final Path RECORDED = Path.of("test/resources/checkpoints");
  private static final Path VERSION_2 = RECORDED.resolve("version2.safetensors");

  /** The second file is the first as Python's safetensors read it and wrote it again. */
  @ParameterizedTest
  @ValueSource(strings = {"version1.safetensors", "rewritten.safetensors"})
  void version1AlwaysOpens(String name) {
    Optimizer optimizer = everyFormat().build();
    assertThat(optimizer.load(RECORDED.resolve(name))).isEqualTo(Map.of("epoch", "три \"3\""));
    assertThat(optimizer.report().steps()).isEqualTo(5_000_000_001L);
    assertThat(optimizer.report().skippedSteps()).isEqualTo(1);
    assertThat(optimizer.lossScale().toFloatArray()).containsExactly(32_768);
    Map<String, Tensor> tensors = tensors(optimizer);
    assertThat(tensors).hasSize(19);
    for (String state : List.of("firstMoment", "secondMoment")) {
      float[] codes = ramp(state + "/compact", tensors.remove(state + "/compact"));
      float[] scales = ramp(state + "Scale/compact", tensors.remove(state + "Scale/compact"));
      float limit = state.equals("firstMoment") ? 127 : 255;
      float[] values = Fixtures.state(optimizer, "compact", state);
      for (int i = 0; i < values.length; i++) {
        float expected = codes[i] * codes[i] / (limit * limit) * scales[i / 32];
        assertThat(values[i]).isCloseTo(expected, within(expected / 16 + scales[i / 32] / 256));
      }
    }
    tensors.forEach(
        (key, tensor) -> assertThat(tensor.toFloatArray()).as(key).isEqualTo(ramp(key, tensor)));
    optimizer
        .parameters()
        .forEach(
            p ->
                assertThat(optimizer.stepCount(p.name()))
                    .isEqualTo((1L << 32) + p.name().length()));
  }

  /**
   * So the seed and the streaks came back too, and the layout is still what it was. Later releases
   * may record more settings.
   */
  @ParameterizedTest
  @ValueSource(strings = {"version1.safetensors", "rewritten.safetensors", "version2.safetensors"})
  void savingItAgainGivesTheSameTensorsAndCounters(String name) {
    Optimizer optimizer = everyFormat().build();
    optimizer.save(file, optimizer.load(RECORDED.resolve(name)));
    try (SafetensorsFile saved = SafetensorsFile.open(file, 0);
        SafetensorsFile expected = SafetensorsFile.open(VERSION_2, 0)) {
      assertThat(saved.entries()).isEqualTo(expected.entries());
      Map<String, String> metadata = new HashMap<>(expected.metadata());
      metadata.put("descent.version", "3");
      metadata.put("descent.settings", saved.metadata().get("descent.settings"));
      assertThat(saved.metadata()).isEqualTo(metadata);
    }
    assertThat(ForeignFile.read(file)).containsAllEntriesOf(ForeignFile.read(VERSION_2));
  }

  /** Descent 0.2.0 saved it after the same five steps. */
  @Test
  void aRunOfFormat2ContinuesWithItsChangedSettings() {
    Optimizer unbroken = Training.train(withEveryStage(), 0, 2);
    Training.overflow(unbroken);
    unbroken.setRule(0, Rule.adamW(0.02).withBetas(0.8, 0.99));
    unbroken.setGradientScale(0.25);
    Optimizer resumed = withEveryStage();
    assertThat(Warnings.during(() -> resumed.load(RECORDED.resolve("0.2.0.safetensors"))))
        .isEmpty();
    assertThat(Training.bits(Training.train(resumed, 5, 7)))
        .isEqualTo(Training.bits(Training.train(unbroken, 2, 7)));
  }

  /** Descent 0.2.0 kept the moment in 8 bits. It saved this after three steps from zero. */
  @Test
  void aCompactLionOfFormat2HasItsMomentConvertedToBf16() {
    Path saved = RECORDED.resolve("0.2.0-compact-lion.safetensors");
    Optimizer unbroken = lion(Storage.FULL);
    for (int step = 0; step < 3; step++) {
      unbroken.parameters().getFirst().gradient().copyFrom(pattern(step, 1, 4099));
      unbroken.step();
    }
    Optimizer widened = lion(Storage.FULL);
    widened.load(saved);
    float[] decoded = Fixtures.state(widened, "w", "firstMoment");
    // The largest moment is 0.018.
    assertThat(decoded)
        .containsExactly(Fixtures.state(unbroken, "w", "firstMoment"), within(1e-3f));
    Optimizer resumed = lion(Storage.COMPACT);
    resumed.load(saved);
    Tensor moment = resumed.state("w").get("firstMoment");
    assertThat(moment.toFloatArray()).isEqualTo(ForeignFile.rounded(decoded, DType.BF16));
    assertThat(Fixtures.weights(resumed.parameters().getFirst()))
        .isEqualTo(ForeignFile.read(saved).get("weight/w BF16"));
    assertThat(resumed.stepCount("w")).isEqualTo(3);
  }

  private Optimizer lion(Storage storage) {
    Parameter parameter = Fixtures.parameter(device, "w", DType.BF16, new float[4099]);
    return Optimizer.builder(device).add(Rule.lion(0.01), List.of(parameter), storage).build();
  }

  private Optimizer withEveryStage() {
    return Training.largeAndSmall(device, Rule.adamW(0.01), DType.BF16)
        .storage(Storage.COMPACT)
        .clipNorm(1)
        .lossScaling(LossScaling.dynamic())
        .schedule(Schedule.cosine(10, 0.1))
        .averageWeights(0.9)
        .seed(5)
        .build();
  }

  static Stream<Arguments> torchRules() {
    return Stream.of(
        Arguments.of("sgd", Rule.sgd(0.1)),
        Arguments.of("momentum", Rule.momentum(0.1).withDampening(0.25)),
        Arguments.of("nesterov", Rule.nesterov(0.1)),
        Arguments.of("adagrad", Rule.adagrad(0.1).withLearningRateDecay(0.1)),
        Arguments.of("rmsprop", Rule.rmsprop(0.1)),
        Arguments.of("rmsprop-centered", Rule.rmsprop(0.1).withCentering().withMomentum(0.5)),
        Arguments.of("adadelta", Rule.adadelta().withLearningRate(0.1)),
        Arguments.of("adam-amsgrad", Rule.adam(0.1).withAmsGrad().withBetas(0.9, 0.5)),
        Arguments.of("adamw", Rule.adamW(0.1)),
        Arguments.of("adamax", Rule.adamax(0.1)),
        Arguments.of("nadam", Rule.nadam(0.1)),
        Arguments.of("radam", Rule.radam(0.1)),
        Arguments.of("asgd", Rule.asgd(0.1).withDecay(0.5).withAveragingStart(3)),
        Arguments.of("rprop", Rule.rprop(0.1)),
        Arguments.of("adafactor", Rule.adafactor(0.1)),
        Arguments.of("muon", Rule.muon(0.1)));
  }

  @ParameterizedTest(name = "{0}")
  @MethodSource("torchRules")
  void aPyTorchRunCarriesOn(String name, Rule rule) {
    Parameter early = parameter(device, "early", DType.F32, 3, 4);
    Parameter late = parameter(device, "late", DType.F32, 3, 4);
    Optimizer optimizer =
        Optimizer.builder(device)
            .add(rule, List.of(early, late))
            .schedule(Schedule.linear(20, 0))
            .lossScaling(LossScaling.dynamic())
            .build();
    Map<String, String> reached =
        optimizer.load(RECORDED.resolve("torch/" + name + ".safetensors"));
    for (int step = 7; step < 12; step++) {
      early.gradient().copyFrom(pattern(step, 512));
      late.gradient().copyFrom(pattern(step + 1, 512));
      optimizer.step();
    }
    double error = name.equals("muon") ? 1e-2 : 2e-6; // Muon's products are in bf16.
    for (Parameter parameter : List.of(early, late)) {
      assertReached(parameter.weight(), reached.get(parameter.name()), error);
    }
  }

  @Test
  void anAdagradWeightWithoutStateStartsAtTheInitialAccumulator() {
    Parameter added = parameter(device, "added", DType.F32, 1);
    Optimizer optimizer =
        Optimizer.builder(device)
            .add(Rule.adagrad(0.1), List.of(parameter(device, "first", DType.F32, 1), added))
            .build();
    optimizer.load(RECORDED.resolve("torch/adagrad-no-state.safetensors"));
    added.gradient().copyFrom(new float[] {0.01f});
    optimizer.step();
    assertReached(added.weight(), "0.996839", 1e-6);
  }

  @Test
  void aSparseAdamRunCarriesOn() {
    Tensor rows = device.allocate(DType.I32, 3);
    Parameter table =
        Parameter.sparse(
            "table", device.allocate(DType.F32, 3, 4), rows, device.allocate(DType.F32, 3, 4));
    Optimizer optimizer = Optimizer.builder(device).add(Rule.adam(0.1), List.of(table)).build();
    Map<String, String> reached = optimizer.load(RECORDED.resolve("torch/sparse-adam.safetensors"));
    for (int step = 7; step < 12; step++) {
      rows.copyFrom(0, MemorySegment.ofArray(new int[] {step % 3, 0, 0}));
      table.gradient().copyFrom(pattern(step, 1));
      optimizer.step();
    }
    assertReached(table.weight(), reached.get("table"), 2e-6);
  }

  /** The export holds the first frozen parameter, and only names the second. */
  @ParameterizedTest
  @ValueSource(strings = {"frozenInOptimizer", "frozenOutside"})
  void aWrappedMixedPrecisionRunCarriesOnWithEitherFrozenParameter(String frozen) {
    List<Parameter> trained =
        List.of(
            parameter(device, "bf16", DType.BF16, 3, 4), parameter(device, "f16", DType.F16, 3, 4));
    Optimizer optimizer =
        Optimizer.builder(device)
            .add(Rule.adamW(0.1), trained)
            .add(Rule.adamW(0.1), List.of(parameter(device, frozen, DType.BF16, 3, 4)))
            .averageWeights(0.75)
            .build();
    optimizer.setGradient(frozen, null);
    Map<String, String> reached =
        optimizer.load(RECORDED.resolve("torch/mixed-precision.safetensors"));
    for (int step = 7; step < 12; step++) {
      for (Parameter parameter : trained) {
        parameter.gradient().copyFrom(pattern(step, 1));
      }
      optimizer.step();
    }
    assertReached(optimizer.state("f16").get("master"), reached.get("master"), 2e-6);
    for (Parameter parameter : trained) { // An average follows the master, and so checks it too.
      assertReached(optimizer.state(parameter.name()).get("average"), reached.get("average"), 2e-6);
    }
  }

  private static void assertReached(Tensor actual, String numbers, double error) {
    double[] expected =
        Arrays.stream(numbers.split(" ", -1)).mapToDouble(Double::parseDouble).toArray();
    assertThat(actual.toDoubleArray()).containsExactly(expected, within(error));
  }

  /** The recorder's gradients, times the loss scale that it exported. */
  private static double[] pattern(int step, int scale) {
    return pattern(step, scale, 12);
  }

  private static double[] pattern(int step, int scale, int size) {
    return IntStream.range(0, size)
        .mapToDouble(i -> scale * ((i * 7 + step * 13) % 17 - 8) / 8.0)
        .toArray();
  }

  private Optimizer.Builder everyFormat() {
    return Optimizer.builder(device)
        .add(
            Rule.adamW(0.01),
            List.of(parameter(device, "compact", DType.BF16, 4099)),
            Storage.COMPACT)
        .add(
            Rule.momentum(0.01),
            List.of(parameter(device, "bf16", DType.BF16, 64, 64)),
            Storage.BF16)
        .add(
            Rule.sgd(0.01),
            List.of(
                parameter(device, "split/exact", DType.BF16, 5),
                parameter(device, "half.0", DType.F16, 2, 3)))
        .add(Rule.adagrad(0.01), List.of(parameter(device, "__metadata__", DType.F32)))
        .lossScaling(LossScaling.dynamic())
        .averageWeights(0.9);
  }

  private static Map<String, Tensor> tensors(Optimizer optimizer) {
    Map<String, Tensor> tensors = new HashMap<>();
    for (Parameter parameter : optimizer.parameters()) {
      String name = parameter.name();
      tensors.put("weight/" + name, parameter.weight());
      optimizer.state(name).forEach((buffer, tensor) -> tensors.put(buffer + "/" + name, tensor));
    }
    return tensors;
  }

  /** What version1.safetensors holds: whole numbers that every type keeps exactly. */
  private static float[] ramp(String key, Tensor tensor) {
    float[] values = new float[(int) tensor.size()];
    for (int i = 0; i < values.length; i++) {
      values[i] = Math.floorMod(key.hashCode() + i, 127);
    }
    return values;
  }
}
