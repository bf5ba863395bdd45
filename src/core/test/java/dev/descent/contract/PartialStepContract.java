package dev.descent.contract;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.snapshot;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import dev.descent.DType;
import dev.descent.LoadOptions;
import dev.descent.LossScaling;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** A step that is applied in parts, as the gradients become final. */
abstract class PartialStepContract extends Contract {
  /** Some share a CPU task or a Muon batch, and one spans several tasks and CUDA chunks. */
  private static final long[][] SHAPES = {{4, 9}, {3, 5500}, {0, 3}, {4, 9}, {2, 2100}};

  @TempDir Path folder;

  static Stream<Arguments> rulesAndStorages() {
    return Stream.concat(Rule.all().stream(), Stream.of(CustomRules.adaBelief(0.02)))
        .flatMap(rule -> Stream.of(Storage.values()).map(storage -> Arguments.of(rule, storage)));
  }

  @ParameterizedTest
  @MethodSource("rulesAndStorages")
  void partsInAnyOrderHaveTheBitsOfAWholeStep(Rule rule, Storage storage) {
    Optimizer whole = build(rule, storage);
    Optimizer inParts = build(rule, storage);
    Random random = new Random(rule.name().hashCode());
    for (int step = 0; step < 3; step++) {
      List<Parameter> order = new ArrayList<>(whole.parameters());
      Collections.shuffle(order, random);
      whole.setGradient(order.removeLast().name(), null); // Backward does not reach this one.
      for (Parameter parameter : order) {
        Tensor weight = parameter.weight();
        float[] values = gaussian(random.nextInt(), (int) weight.size());
        Tensor gradient = Fixtures.tensor(device, weight.type(), values, weight.shape());
        whole.setGradient(parameter.name(), gradient);
        inParts.setGradient(parameter.name(), gradient);
        if (random.nextInt(3) > 0) {
          inParts.partialStep(0);
        }
      }
      whole.step();
      inParts.step();
      order.forEach(parameter -> inParts.setGradient(parameter.name(), null));
      // The first calls of a CPU loop are short, which changes how these sums round.
      assertThat(inParts.parameterReports())
          .isNotEmpty()
          .usingRecursiveComparison()
          .withEqualsForType((a, b) -> Math.abs(a - b) <= 1e-6 * b, Double.class)
          .isEqualTo(whole.parameterReports());
    }
    assertThat(inParts.report()).isEqualTo(whole.report());
    assertThat(snapshot(inParts)).isEqualTo(snapshot(whole));
  }

  @Test
  void aGradientMayBeFreedAndAParameterMayJoinDuringTheStep() {
    Parameter early = vector("early", 1);
    Parameter late = vector("late", 1);
    Optimizer optimizer = builderOf(Rule.sgd(1), early).schedule(Schedule.warmup(4)).build();
    early.gradient().copyFrom(new float[] {1});
    late.gradient().copyFrom(new float[] {1});
    optimizer.partialStep(0);
    optimizer.synchronize();
    early.gradient().close();
    optimizer.add(0, List.of(late));
    optimizer.step();
    assertThat(Fixtures.weights(early)).isEqualTo(Fixtures.weights(late)).containsOnly(0.75f);
    assertThat(optimizer.report().steps()).isEqualTo(1);
  }

  @Test
  void aHalfAppliedStepIsNeitherSavedNorSteeredAndALoadAbandonsIt() {
    Parameter parameter = vector("w", 1);
    Optimizer optimizer = builderOf(Rule.adam(1), parameter).averageWeights(0.5).build();
    Path file = folder.resolve("run.safetensors");
    optimizer.save(file);
    Map<String, String> saved = snapshot(optimizer);
    parameter.gradient().copyFrom(new float[] {1});
    optimizer.partialStep(0);
    Map<String, Runnable> calls =
        Map.of(
            "save", () -> optimizer.save(file),
            "save cannot", () -> optimizer.saveState(file),
            "swapInAverage", optimizer::swapInAverage,
            "setLearningRate", () -> optimizer.setLearningRate(0, 2),
            "setRule", () -> optimizer.setRule(0, Rule.adam(2)),
            "setGradientScale", () -> optimizer.setGradientScale(2),
            "setStepCount", () -> optimizer.setStepCount("w", 2),
            "setSchedulePosition", () -> optimizer.setSchedulePosition(2));
    calls.forEach(
        (name, call) ->
            assertThatIllegalStateException()
                .isThrownBy(call::run)
                .withMessageContainingAll(name, "in the middle of a step"));
    assertThatIllegalStateException()
        .isThrownBy(() -> optimizer.setGradient("w", parameter.gradient()))
        .withMessageContaining("'w' has a second gradient");
    optimizer.load(file);
    assertThat(snapshot(optimizer)).isEqualTo(saved);
    optimizer.setGradient("w", parameter.gradient());
    optimizer.step();
    optimizer.save(file);
    assertThat(optimizer.stepCount("w")).isEqualTo(1);
  }

  @Test
  void aLoadAbandonsAStepOnlyIfItRestoresEveryUpdatedParameter() {
    Path file = folder.resolve("a.safetensors");
    Path weights = folder.resolve("weights");
    Optimizer onlyA = builderOf(Rule.sgd(1), vector("a", 5)).build();
    onlyA.save(file);
    onlyA.saveWeights(weights);
    Parameter a = vector("a", 1);
    Parameter b = vector("b", 1);
    Optimizer optimizer = builderOf(Rule.sgd(1), a, b).build();
    for (Runnable load :
        List.<Runnable>of(
            () -> optimizer.loadMatching(file),
            () -> optimizer.loadWeights(weights, LoadOptions.DEFAULT.withMissingAllowed()))) {
      a.weight().copyFrom(new float[] {1});
      optimizer.setGradient("a", a.gradient());
      optimizer.setGradient("b", null);
      optimizer.partialStep(0);
      load.run();
      assertThat(Fixtures.weights(a)).containsExactly(5);
      optimizer.setGradient("b", b.gradient());
      optimizer.partialStep(0);
      assertThatIllegalStateException().isThrownBy(load::run).withMessageContaining("'b'");
      optimizer.step();
    }
  }

  @Test
  void theFaultsOfAllPartsAreThrownAfterTheStepIsFinished() {
    Parameter a = vector("a", 1);
    Parameter b = vector("b", 1);
    Optimizer optimizer = builderOf(Rule.sgd(1), a, b).build();
    a.gradient().copyFrom(new float[] {Float.NaN});
    optimizer.setGradient("a", null);
    optimizer.setGradient("b", a.gradient());
    optimizer.partialStep(0);
    optimizer.setGradient("a", a.gradient());
    optimizer.partialStep(0);
    NonFiniteException fault =
        catchThrowableOfType(
            NonFiniteException.class,
            () -> {
              optimizer.step();
              optimizer.synchronize();
            });
    assertThat(fault.parameters()).containsExactly("a", "b");
    assertThat(optimizer.report().steps()).isEqualTo(1);
  }

  @Test
  void whatNeedsEveryGradientFirstIsRefusedByName() {
    Map.of(
            "clipNorm", builderOf(Rule.sgd(1), vector("w", 1)).clipNorm(1),
            "measureNorm", builderOf(Rule.sgd(1), vector("w", 1)).measureNorm(),
            "lossScaling",
                builderOf(Rule.sgd(1), vector("w", 1)).lossScaling(LossScaling.dynamic()))
        .forEach(
            (stage, builder) ->
                assertThatIllegalArgumentException()
                    .isThrownBy(() -> builder.build().partialStep(0))
                    .withMessageContaining(stage));
    Tensor rows = device.allocate(DType.I64, 1);
    Tensor table = device.allocate(DType.F32, 2, 2);
    Optimizer sparse =
        builderOf(Rule.sgd(1), Parameter.sparse("t", table, rows, device.allocate(DType.F32, 1, 2)))
            .build();
    assertThatIllegalStateException()
        .isThrownBy(() -> sparse.partialStep(0))
        .withMessageContainingAll("sparse", "'t'");
  }

  private Optimizer build(Rule rule, Storage storage) {
    List<Parameter> parameters =
        IntStream.range(0, SHAPES.length)
            .mapToObj(
                i -> {
                  float[] values = gaussian(i, (int) (SHAPES[i][0] * SHAPES[i][1]));
                  Tensor weight = Fixtures.tensor(device, DType.BF16, values, SHAPES[i]);
                  return new Parameter("p" + i, weight, null);
                })
            .toList();
    return Optimizer.builder(device)
        .add(rule, parameters, storage)
        .schedule(Schedule.warmup(4))
        .clipValue(2)
        .averageWeights(0.5)
        .measureParameters()
        .build();
  }
}
