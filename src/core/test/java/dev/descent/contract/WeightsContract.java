package dev.descent.contract;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.bytes;
import static dev.descent.contract.Fixtures.filled;
import static dev.descent.contract.Fixtures.tensor;
import static dev.descent.contract.Fixtures.weights;
import static dev.descent.internal.checkpoint.ForeignFile.rounded;
import static dev.descent.internal.checkpoint.Training.SIZE;
import static dev.descent.internal.checkpoint.Training.adamW;
import static dev.descent.internal.checkpoint.Training.bits;
import static dev.descent.internal.checkpoint.Training.largeAndSmall;
import static dev.descent.internal.checkpoint.Training.largestError;
import static dev.descent.internal.checkpoint.Training.noise;
import static dev.descent.internal.checkpoint.Training.overflow;
import static dev.descent.internal.checkpoint.Training.parameter;
import static dev.descent.internal.checkpoint.Training.train;
import static dev.descent.internal.checkpoint.Training.weight;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.descent.AdamW;
import dev.descent.CheckpointException;
import dev.descent.DType;
import dev.descent.LoadOptions;
import dev.descent.LoadReport;
import dev.descent.LossScaling;
import dev.descent.ModelTensor;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.SaveOptions;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.internal.checkpoint.ForeignFile;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** What loading and saving weights alone, and a model's buffers, do on every device. */
abstract class WeightsContract extends Contract {
  private static final SaveOptions AS_F32 = SaveOptions.DEFAULT.withType(DType.F32);

  private Path folder;
  private Path file;

  @BeforeEach
  void nameFiles(@TempDir Path root) {
    folder = root.resolve("model");
    file = root.resolve("run.safetensors");
  }

  /** One for each kind of state: none, an initial value, an own average, and rows and columns. */
  static Stream<Rule> kindsOfState() {
    return Stream.of(
        Rule.sgd(0.1),
        Rule.adagrad(0.1).withInitialAccumulator(0.5),
        Rule.scheduleFreeAdamW(0.01),
        Rule.asgd(0.1),
        Rule.adafactor(0.01));
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "BF16", "F16", "F64"})
  void everyTypeLoadsIntoEveryFrozenTypeRoundedToNearestEven(DType saved) {
    float[] values = noise("w", 0, (1 << 17) + 35); // More than one run of a conversion.
    values[0] = 1 + 0x1p-8f;
    values[1] = 1 + 0x1p-11f;
    values[2] = 1e-7f;
    new ForeignFile().add("odd", "U8", new byte[1], 1).add("w", saved, values).write(file);
    Optimizer optimizer = builderOf(Rule.sgd(1), vector("other", 1)).build();
    for (DType type : List.of(DType.F32, DType.BF16, DType.F16, DType.F64)) {
      Tensor frozen = device.allocate(type, values.length);
      optimizer.setModelTensors(List.of(ModelTensor.frozen("w", frozen)));
      LoadReport report = optimizer.loadWeights(file, LoadOptions.DEFAULT.withMissingAllowed());
      assertThat(frozen.toFloatArray()).isEqualTo(rounded(rounded(values, saved), type));
      assertThat(report).isEqualTo(new LoadReport(Map.of(), List.of("other"), List.of("odd")));
    }
  }

  @ParameterizedTest
  @CsvSource({"BF16, FULL, 0", "F16, FULL, 0", "BF16, COMPACT, 1.6e-5", "BF16, BF16, 2e-3"})
  void fp32ValuesFillTheMaster(DType type, Storage storage, float tolerance) {
    float[] values = noise("w", 0, SIZE);
    values[0] = 0.5f + 0x1p-9f; // Halfway between two bf16 values.
    Parameter w = parameter(device, "w", type, SIZE);
    Optimizer optimizer = builderOf(Rule.sgd(1), w).storage(storage).build();
    optimizer.loadWeights(new ForeignFile().add("w", DType.F32, values).write(file));
    assertThat(largestError(weights(w), values)).isLessThanOrEqualTo(0x1p-9f);
    assertThat(largestError(saved(optimizer, AS_F32).get("w F32"), values))
        .isLessThanOrEqualTo(tolerance);
    if (storage == Storage.FULL) { // A step reads the master as it was written.
      Fixtures.step(optimizer, w, filled(SIZE, 0.25f));
      for (int i = 0; i < SIZE; i++) {
        values[i] -= 0.25f;
      }
      assertThat(saved(optimizer, AS_F32).get("w F32")).isEqualTo(values);
    }
  }

  @ParameterizedTest
  @CsvSource({"BF16, FULL", "BF16, COMPACT", "F16, FULL"})
  void aCheckpointOfAnotherRuleAndTypeGivesItsMasters(DType type, Storage storage) {
    Optimizer first = largeAndSmall(device, Rule.lion(1e-4), type).storage(storage).build();
    train(first, 0, 3).save(file, Map.of("epoch", "3"));
    float[] master = saved(first, AS_F32).get("large F32");
    assertThat(master).isNotEqualTo(weight(first, "large").toFloatArray());

    Optimizer wide = adamW(device).build();
    assertThat(wide.loadWeights(file).metadata()).isEqualTo(Map.of("epoch", "3"));
    assertThat(weight(wide, "large").toFloatArray()).isEqualTo(master);

    Optimizer same = largeAndSmall(device, Rule.adamW(0.01), type).storage(storage).build();
    same.loadWeights(file);
    assertThat(bytes(weight(same, "large"))).isEqualTo(bytes(weight(first, "large")));
    assertThat(saved(same, AS_F32).get("large F32")).isEqualTo(master);

    first.saveWeights(folder); // In their own type they have no master, so the old one must go.
    same.loadWeights(folder);
    assertThat(saved(same, AS_F32).get("large F32"))
        .isEqualTo(weight(first, "large").toFloatArray());
  }

  @ParameterizedTest
  @MethodSource("kindsOfState")
  void aUsedOptimizerStartsAsANewOneWould(Rule rule) {
    Optimizer used = train(withEveryStage(rule), 0, 2);
    overflow(used);
    used.setGradientScale(0.003);
    used.setRule(0, rule.withLearningRate(1e-5).withWeightDecay(0.5));
    train(used, 2, 3).save(file);
    Optimizer fresh = withEveryStage(rule);
    for (Optimizer optimizer : List.of(used, fresh)) {
      optimizer.loadWeights(file);
      assertThat(optimizer.gradientScale()).isEqualTo(0.5);
      assertThat(optimizer.rule(0)).isEqualTo(rule);
      assertThat(optimizer.report().attemptedSteps()).isZero();
    }
    assertThat(bits(used)).isEqualTo(bits(fresh));
    assertThat(bits(train(used, 3, 6))).isEqualTo(bits(train(fresh, 3, 6)));
    assertThat(used.report()).isEqualTo(fresh.report());
  }

  @Test
  void stateThatTheCallerWroteIsResetAndSettingsFromBeforeAnyStepStay() {
    adamW(device).build().saveWeights(folder);
    Optimizer optimizer = adamW(device).build();
    optimizer.state("small").get("firstMoment").copyFrom(filled(15, 1));
    optimizer.setLearningRate(0, 0.5);
    optimizer.loadWeights(folder);
    assertThat(optimizer.state("small").get("firstMoment").toFloatArray()).containsOnly(0);
    assertThat(optimizer.learningRate(0)).isEqualTo(0.5);
  }

  @ParameterizedTest
  @MethodSource("averagingRules")
  void theAverageOfANewRunForgetsALongOldOne(Rule rule) {
    Parameter w = vector("w", 0);
    Optimizer optimizer = builderOf(rule, w).build();
    optimizer.setStepCount("w", 20_000);
    optimizer.setSchedulePosition(20_000);
    Fixtures.step(optimizer, w, 0);
    optimizer.save(file);
    optimizer.loadWeights(file);
    for (int step = 0; step < 100; step++) {
      Fixtures.step(optimizer, w, weights(w)[0] - 0.2f);
    }
    optimizer.swapInAverage();
    assertThat(weights(w)[0]).isCloseTo(0.2f, within(0.01f));
  }

  static Stream<Rule> averagingRules() {
    return Stream.of(Rule.scheduleFreeAdamW(0.05), Rule.asgd(0.5).withAveragingStart(0));
  }

  static Stream<Rule> everyKindOfAverage() {
    return Stream.concat(averagingRules(), Stream.of(Rule.adamW(0.05)));
  }

  @ParameterizedTest
  @MethodSource("everyKindOfAverage")
  void theAverageIsSavedAndLoadedAsItIsSwappedIn(Rule rule) {
    Optimizer.Builder builder = largeAndSmall(device, rule, DType.F32);
    Optimizer trained = (rule instanceof AdamW ? builder.averageWeights(0.5) : builder).build();
    float[] start = weight(trained, "large").toFloatArray();
    assertThat(saved(trained, AS_F32.withAverage()).get("large F32")).isEqualTo(start);
    if (rule.settings().containsKey("beta1")) {
      trained.setSetting(0, "beta1", 0.8);
    }
    train(trained, 0, 4).save(file);
    float[] exported = saved(trained, SaveOptions.DEFAULT.withAverage()).get("large F32");
    assertThat(exported).isNotEqualTo(weight(trained, "large").toFloatArray());
    trained.swapInAverage();
    assertThat(exported).isEqualTo(weight(trained, "large").toFloatArray());
    assertThatIllegalStateException().isThrownBy(() -> trained.saveWeights(folder));
    assertThatIllegalStateException().isThrownBy(() -> trained.loadWeights(file));

    Optimizer next = adamW(device).build();
    next.loadWeights(file, LoadOptions.DEFAULT.withAverage());
    assertThat(weight(next, "large").toFloatArray()).isEqualTo(exported);
  }

  @Test
  void aCheckpointHoldsTheBuffersAndNotTheFrozenWeights() {
    float[] mask = {0, Float.NEGATIVE_INFINITY};
    Optimizer first = adamW(device).build();
    first.setModelTensors(otherTensors(mask, -7, 3));
    first.save(file);
    assertThat(ForeignFile.read(file).keySet()).noneMatch(key -> key.contains("base"));

    Optimizer resumed = adamW(device).build();
    List<ModelTensor> others = otherTensors(new float[2], 0, 4);
    resumed.setModelTensors(others);
    resumed.load(file);
    assertThat(others.stream().map(other -> other.memory().get().toFloatArray()))
        .containsExactly(mask, new float[] {-7}, new float[] {4});

    first.setModelTensors(otherTensors(new float[] {0, Float.NaN}, 1, 3));
    assertThatThrownBy(() -> first.save(file))
        .isInstanceOf(CheckpointException.class)
        .hasMessageContainingAll("mask", "NaN");
  }

  @Test
  void savedWeightsHaveTheChosenTypeAndBuffersKeepTheirOwn() {
    Optimizer optimizer = adamW(device).build();
    optimizer.setModelTensors(otherTensors(new float[] {0.1f, 0.2f}, 9, 0.1f));
    Map<String, float[]> tensors = saved(optimizer, SaveOptions.DEFAULT.withType(DType.BF16));
    assertThat(tensors)
        .containsOnlyKeys("large BF16", "small BF16", "base BF16", "mask F32", "count I32");
    assertThat(tensors.get("large BF16"))
        .isEqualTo(rounded(weight(optimizer, "large").toFloatArray(), DType.BF16));
    assertThat(tensors.get("mask F32")).containsExactly(0.1f, 0.2f);
  }

  private List<ModelTensor> otherTensors(float[] mask, int count, float base) {
    return List.of(
        ModelTensor.buffer("mask", tensor(device, DType.F32, mask)),
        ModelTensor.buffer("count", tensor(device, DType.I32, new float[] {count})),
        ModelTensor.frozen("base", tensor(device, DType.F32, new float[] {base})));
  }

  private Optimizer withEveryStage(Rule rule) {
    return largeAndSmall(device, rule, DType.BF16)
        .storage(Storage.COMPACT)
        .gradientScale(0.5)
        .lossScaling(LossScaling.dynamic())
        .schedule(Schedule.cosine(10, 0.1))
        .averageWeights(0.9)
        .seed(5)
        .build();
  }

  private Map<String, float[]> saved(Optimizer optimizer, SaveOptions options) {
    optimizer.saveWeights(folder, options);
    return ForeignFile.read(folder.resolve("model.safetensors"));
  }
}
