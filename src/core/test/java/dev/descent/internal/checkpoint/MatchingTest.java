package dev.descent.internal.checkpoint;

import static dev.descent.internal.checkpoint.Training.adamW;
import static dev.descent.internal.checkpoint.Training.bits;
import static dev.descent.internal.checkpoint.Training.largeAndSmall;
import static dev.descent.internal.checkpoint.Training.overflow;
import static dev.descent.internal.checkpoint.Training.parameter;
import static dev.descent.internal.checkpoint.Training.train;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.LossScaling;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.contract.Fixtures;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/** Which optimizers a file fits, and what each takes from it. */
class MatchingTest extends OnCpu {
  private static final List<String> NAMES =
      List.of(
          "a",
          "weight/a",
          "a/weight",
          "firstMoment/a",
          "/",
          "a.firstMoment",
          "__metadata__",
          "checksums",
          "\"quoted\\\"",
          "line\nbreak\0",
          " ",
          "größe 😀",
          "x".repeat(60_000));

  @Test
  void namesAreAnyTextInAnyOrder() {
    Optimizer first = train(named(NAMES), 0, 2);
    first.save(file);
    Optimizer second = named(NAMES.reversed());
    second.load(file);
    assertThat(bits(second)).isEqualTo(bits(first));
  }

  @Test
  void metadataStaysText() {
    Map<String, String> metadata =
        Map.of("epoch", "3", "descent.version", "9", "", "", "\"},\"x\":{", "\\u0041\n😀\0");
    Optimizer optimizer = adamW(device).build();
    optimizer.save(file, metadata);
    assertThat(optimizer.load(file)).isEqualTo(metadata);
    optimizer.saveState(file, Map.of("epoch", "4"));
    assertThat(optimizer.load(file)).isEqualTo(Map.of("epoch", "4"));
  }

  @Test
  void textThatCouldNotComeBackIsNotSaved() {
    String half = "😀".substring(0, 1);
    assertThatThrownBy(() -> named(List.of(half)).save(file)).hasMessageContaining("surrogate");
    assertThatThrownBy(() -> named(List.of("a")).save(file, Map.of("key", half)))
        .hasMessageContaining("surrogate");
    assertThat(folder).isEmptyDirectory();
  }

  @Test
  void scalarsAndEmptyTensorsAreKept() {
    List<Parameter> parameters =
        List.of(
            parameter(device, "empty", DType.F32, 0, 4),
            parameter(device, "scalar", DType.BF16),
            parameter(device, "last", DType.F16, 0));
    Optimizer optimizer = Optimizer.builder(device).add(Rule.adam(0.1), parameters).build();
    Map<String, Object> expected = bits(train(optimizer, 0, 1));
    optimizer.save(file);
    train(optimizer, 1, 2).load(file);
    assertThat(bits(optimizer)).isEqualTo(expected);
  }

  @Test
  void countsHave64Bits() {
    Optimizer first = adamW(device).build();
    first.setStepCount("large", (1L << 53) + 1);
    first.setSchedulePosition(Long.MAX_VALUE / 2);
    train(first, 0, 1).save(file);
    Optimizer second = adamW(device).build();
    second.load(file);
    assertThat(second.stepCount("large")).isEqualTo((1L << 53) + 2);
    assertThat(second.stepCount("small")).isEqualTo(1);
    assertThat(second.report().steps()).isEqualTo(Long.MAX_VALUE / 2 + 1);
  }

  @Test
  void settingsComeFromTheBuilder() {
    Optimizer adam = train(largeAndSmall(device, Rule.adam(0.5), DType.F32).build(), 0, 2);
    adam.save(file);
    Optimizer adamW = adamW(device).build();
    adamW.load(file);
    assertThat(bits(adamW)).isEqualTo(bits(adam));
    assertThat(train(adamW, 2, 3).report().learningRate()).isEqualTo(0.01);
  }

  @ParameterizedTest
  @CsvSource({
    "dynamic, dynamic, 32768",
    "dynamic, none, 1",
    "dynamic, fixed, 128",
    "none, dynamic, 65536",
    "none, fixed, 128",
    "fixed, none, 1",
    "fixed, dynamic, 128"
  })
  void onlyADynamicLossScaleIsTakenFromTheFile(String saved, String loaded, float expected) {
    Optimizer first = scaling(saved);
    overflow(first);
    first.save(file);
    Optimizer second = scaling(loaded);
    second.load(file);
    assertThat(second.lossScale().toFloatArray()).containsExactly(expected);
  }

  static Stream<Arguments> otherRules() {
    return Stream.of(
        Arguments.of(Rule.rmsprop(1), Rule.adagrad(1), "rule 'rmsprop' in the file, but 'adagrad'"),
        Arguments.of(Rule.momentum(1), Rule.momentum(1).withLearningRateInVelocity(), "velocity"),
        Arguments.of(Rule.adam(1), Rule.adam(1).withAmsGrad(), "no 'maxSecondMoment'"),
        Arguments.of(Rule.adam(1).withAmsGrad(), Rule.adam(1), "has 'maxSecondMoment'"),
        Arguments.of(Rule.rmsprop(1), Rule.rmsprop(1).withCentering(), "no 'variance'"));
  }

  @ParameterizedTest
  @MethodSource("otherRules")
  void stateWithAnotherMeaningIsRefused(Rule saved, Rule loaded, String cause) {
    largeAndSmall(device, saved, DType.F32).build().save(file);
    assertRefused(largeAndSmall(device, loaded, DType.F32).build(), "'large'", cause);
  }

  @Test
  void otherParametersAreRefused() {
    train(named(List.of("a", "b")), 0, 1).save(file);
    assertRefused(named(List.of("a")), "the optimizer has no parameter 'b'");
    assertRefused(named(List.of("a", "b", "c")), "it has no parameter 'c'");
    assertRefused(named(List.of("a", "b"), DType.F32, 3, 2), "'a'", "[2, 3]", "[3, 2]");
    assertRefused(named(List.of("a", "b"), DType.BF16, 2, 3), "'a'", "F32", "BF16");
  }

  @Test
  void conversionNeitherOverflowsNorErasesADivisor() {
    Optimizer full = adamW(device).build();
    float[] extremes = {Float.MAX_VALUE, 1e-30f};
    full.state("large").get("secondMoment").slice(0, 2).copyFrom(extremes);
    full.save(file);
    Optimizer halves = adamW(device).storage(Storage.BF16).build();
    halves.load(file);
    assertThat(halves.state("large").get("secondMoment").toFloatArray()[0]).isEqualTo(0x1.fep127f);
    Optimizer compact = adamW(device).storage(Storage.COMPACT).build();
    compact.load(file);
    float[] moments = Fixtures.state(compact, "large", "secondMoment");
    assertThat(moments[0]).isBetween(3e38f, Float.MAX_VALUE);
    assertThat(moments[1]).isPositive();
    assertThat(moments[2]).isZero();
    compact.save(file);
    full.load(file);
    assertThat(Fixtures.state(full, "large", "secondMoment")).isEqualTo(moments);
  }

  private Optimizer scaling(String kind) {
    Optimizer.Builder builder = adamW(device).measureNorm();
    return switch (kind) {
      case "dynamic" -> builder.lossScaling(LossScaling.dynamic()).build();
      case "fixed" -> builder.lossScaling(LossScaling.fixed(128)).build();
      default -> builder.build();
    };
  }

  private Optimizer named(List<String> names) {
    return named(names, DType.F32, 2, 3);
  }

  private Optimizer named(List<String> names, DType type, long... shape) {
    List<Parameter> parameters =
        names.stream().map(n -> parameter(device, n, type, shape)).toList();
    return Optimizer.builder(device).add(Rule.adamW(0.01), parameters).build();
  }
}
