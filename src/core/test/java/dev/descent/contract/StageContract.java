package dev.descent.contract;

import static dev.descent.contract.Fixtures.assertClose;
import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static dev.descent.contract.Fixtures.step;
import static dev.descent.contract.Fixtures.tensor;
import static dev.descent.contract.Fixtures.weights;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import dev.descent.DType;
import dev.descent.LossScaling;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.StepReport;
import dev.descent.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Scaling, clipping, schedules, zeroing and averaging. */
abstract class StageContract extends Contract {
  @Test
  void clipsByValue() {
    Parameter parameter = vector("w", 0, 0, 0);
    step(builderOf(Rule.sgd(1), parameter).clipValue(1).build(), parameter, 100, -100, 0.5f);
    assertThat(weights(parameter)).containsExactly(-1, 1, -0.5f);
  }

  /** Adam's first step moves by the rate. A much later one, from no state, moves by √10 of it. */
  @Test
  void groupsWithOneRuleKeepTheirOwnRatesAndCountsAfterTheNormsPass() {
    List<Parameter> parameters = List.of(vector("a", 0), vector("b", 0), vector("c", 0));
    Optimizer.Builder builder = Optimizer.builder(device).measureNorm();
    for (Parameter parameter : parameters) {
      builder.add(Rule.adam(1), List.of(parameter));
      parameter.gradient().copyFrom(new float[] {-1});
    }
    Optimizer optimizer = builder.build();
    optimizer.setLearningRate(1, 2);
    optimizer.setStepCount("c", 100_000);
    optimizer.step();
    assertThat(weights(parameters.get(0))[0]).isCloseTo(1, within(1e-3f));
    assertThat(weights(parameters.get(1))[0]).isCloseTo(2, within(1e-3f));
    assertThat(weights(parameters.get(2))[0]).isCloseTo((float) Math.sqrt(10), within(1e-3f));
  }

  @ParameterizedTest
  @ValueSource(floats = {1e-25f, 0.1f, 1, 1e12f, 1e19f, 8e37f})
  void clipsByTheNormOfAllGroupsAtAnyScale(float scale) {
    Parameter a = vector("a", 0);
    Parameter b = vector("b", 0);
    Optimizer optimizer =
        builderOf(Rule.sgd(1), a).add(Rule.sgd(2), List.of(b)).clipNorm(2).build();
    a.gradient().copyFrom(new float[] {3 * scale});
    step(optimizer, b, -4 * scale);
    double factor = scale * Math.min(1, 2 / (5.0 * scale + 1e-6));
    assertThat(optimizer.report().gradientNorm()).isCloseTo(5.0 * scale, withinPercentage(1e-4));
    assertThat((double) weights(a)[0]).isCloseTo(-3 * factor, withinPercentage(1e-4));
    assertThat((double) weights(b)[0]).isCloseTo(8 * factor, withinPercentage(1e-4));
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "BF16", "F16"})
  void theNormOfManyElementsIsAccurateAndLeavesOutAbsentGradients(DType type) {
    Parameter large = parameter(device, "large", type, new float[70_001]);
    Parameter absent = vector("absent", 0);
    Optimizer optimizer = builderOf(Rule.sgd(0), large, absent).measureNorm().build();
    step(optimizer, absent, 1000);
    optimizer.setGradient("absent", null);
    step(optimizer, large, gaussian(1, 70_001));
    assertThat(optimizer.report().gradientNorm())
        .isCloseTo(Specification.norm(large.gradient().toDoubleArray()), withinPercentage(2e-5));
  }

  @Test
  void theStagesRunInOrder() {
    Parameter parameter = vector("w", 10, 10);
    Optimizer optimizer =
        builderOf(Rule.sgd(1).withMaximize().withWeightDecay(0.1), parameter)
            .lossScaling(LossScaling.fixed(8))
            .gradientScale(0.5)
            .clipValue(4)
            .clipNorm(2.5)
            .build();
    step(optimizer, parameter, 3 * 16, -100 * 16);
    assertThat(optimizer.report().gradientNorm()).isEqualTo(5);
    assertClose(weights(parameter), new double[] {10 + 1.5 - 1, 10 - 2 - 1}, 1e-6);
    assertThat(parameter.gradient().toFloatArray()).containsExactly(48, -1600);
  }

  @Test
  void theLossScaleBacksOffAndGrows() {
    Parameter parameter = vector("w", 0);
    LossScaling scaling = LossScaling.dynamic().withInitialScale(16).withGrowth(4, 2);
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).lossScaling(scaling).build();
    Tensor scale = optimizer.lossScale();
    List<Double> used = new ArrayList<>();
    for (float loss : new float[] {1, Float.NaN, 1, 1, 1, 1, 1}) {
      step(optimizer, parameter, loss * scale.toFloatArray()[0]);
      used.add(optimizer.report().lossScale());
    }
    assertThat(used).containsExactly(16.0, 16.0, 8.0, 8.0, 32.0, 32.0, 128.0);
    assertThat(weights(parameter)).containsExactly(-6);
  }

  @Test
  void aFixedLossScaleSurvivesASkip() {
    Parameter parameter = vector("w", 0);
    Optimizer optimizer =
        builderOf(Rule.sgd(1), parameter).lossScaling(LossScaling.fixed(4)).build();
    step(optimizer, parameter, Float.NaN);
    step(optimizer, parameter, 4);
    assertThat(weights(parameter)).containsExactly(-1);
  }

  @Test
  void theHookMakesTheNormGlobal() {
    Parameter parameter = vector("w", 0);
    double[] others = {16};
    Optimizer optimizer =
        builderOf(Rule.sgd(1), parameter)
            .clipNorm(1)
            .reduceNorm(
                (norm, _) -> norm.copyFrom(new double[] {norm.toDoubleArray()[0] + others[0]}))
            .build();
    step(optimizer, parameter, 3);
    assertThat(optimizer.report().gradientNorm()).isEqualTo(5);
    assertThat(weights(parameter)[0]).isCloseTo(-0.6f, within(1e-6f));
    others[0] = Double.NaN;
    optimizer.step();
    assertThat(optimizer.report().skipped()).isTrue();
  }

  @Test
  void aHookThatFailsOrCallsBackChangesNothing() {
    Parameter parameter = vector("w", 0);
    List<Optimizer> self = new ArrayList<>();
    self.add(
        builderOf(Rule.adam(1), parameter).reduceNorm((_, _) -> self.getFirst().close()).build());
    Map<String, String> before = snapshot(self.getFirst());
    assertThatThrownBy(() -> step(self.getFirst(), parameter, 1))
        .hasMessageContaining("NormReducer");
    assertThat(snapshot(self.getFirst())).isEqualTo(before);
  }

  @Test
  void aScheduleScalesEveryGroupAndStandsStillOnASkip() {
    Parameter a = vector("a", 0);
    Parameter b = vector("b", 0);
    Optimizer optimizer =
        builderOf(Rule.sgd(1), a)
            .add(Rule.sgd(10), List.of(b))
            .schedule(Schedule.of(3, step -> step + 1.0))
            .measureNorm()
            .build();
    b.gradient().copyFrom(new float[] {1});
    List<Double> rates = new ArrayList<>();
    for (float gradient : new float[] {1, Float.NaN, 1, 1, 1, 1}) {
      step(optimizer, a, gradient);
      rates.add(optimizer.report().learningRate());
    }
    assertThat(rates).containsExactly(1.0, 2.0, 2.0, 3.0, 4.0, 4.0);
    assertThat(weights(b)).containsExactly(-140);
    optimizer.setLearningRate(1, 100);
    assertThat(optimizer.report().learningRates()).containsExactly(4.0, 40.0);
    optimizer.step();
    assertThat(optimizer.report())
        .isEqualTo(new StepReport(6, 1, false, Math.sqrt(2), List.of(4.0, 400.0), 1, List.of()));
  }

  @Test
  void theReportHasNoNormUnlessOneIsMeasured() {
    Parameter parameter = vector("w", 0);
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).build();
    step(optimizer, parameter, 1);
    assertThat(optimizer.report())
        .isEqualTo(new StepReport(1, 0, false, Double.NaN, List.of(1.0), 1, List.of()));
  }

  @Test
  void zeroingClearsEvenANonFiniteGradient() {
    Parameter parameter = vector("w", 0, 0);
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).zeroGradients().build();
    assertThatThrownBy(
            () -> {
              step(optimizer, parameter, Float.NaN, 2);
              optimizer.synchronize();
            })
        .isInstanceOf(NonFiniteException.class);
    assertThat(parameter.gradient().toFloatArray()).containsOnly(0);
    assertThat(weights(parameter)).containsExactly(0, -2);
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "BF16", "F16"})
  void theAverageSwapsInAndOutWithoutDisturbingTraining(DType type) {
    Parameter parameter = parameter(device, "w", type, new float[] {100, 8, -4});
    Parameter idle = new Parameter("idle", tensor(device, type, new float[] {7}), null);
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter, idle).averageWeights(0.75).build();
    parameter.weight().copyFrom(new float[] {16, 8, -4});
    step(optimizer, parameter, 16, 0, 0x1p-14f);
    optimizer.step();
    Map<String, String> before = snapshot(optimizer);
    optimizer.swapInAverage();
    assertClose(weights(parameter), new double[] {5, 8, -4}, 2e-5);
    assertThat(weights(idle)).containsExactly(7);
    assertThatThrownBy(optimizer::step)
        .isInstanceOf(IllegalStateException.class)
        .hasMessageContaining("swapped in");
    assertThatThrownBy(optimizer::swapInAverage).hasMessageContaining("swapped in");
    optimizer.swapOutAverage();
    assertThat(snapshot(optimizer)).isEqualTo(before);
    assertThatThrownBy(optimizer::swapOutAverage).hasMessageContaining("not swapped in");
    optimizer.swapInAverage();
    optimizer.close();
    assertThat(weights(parameter)[0]).isEqualTo(-16);
  }

  @Test
  void anImportedStepCountStartsTheAverage() {
    Parameter parameter = vector("w", 5);
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).averageWeights(0.75).build();
    optimizer.setStepCount("w", 100);
    step(optimizer, parameter, 4);
    optimizer.swapInAverage();
    assertThat(weights(parameter)).containsExactly(4);
  }

  @Test
  void aWeightThatClosedWhileSwappedOutIsNotWrittenAgain() {
    Tensor owner = tensor(device, DType.F32, new float[] {5});
    Parameter parameter = new Parameter("w", owner.slice(0, 1), device.allocate(DType.F32, 1));
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).averageWeights(0.5).build();
    optimizer.step();
    optimizer.swapInAverage();
    parameter.weight().close();
    owner.copyFrom(new float[] {77});
    optimizer.close();
    assertThat(owner.toFloatArray()).containsExactly(77);
  }

  @Test
  void thereIsNoAverageUnlessAskedFor() {
    Optimizer optimizer = builderOf(Rule.sgd(1), vector("w", 0)).build();
    assertThatThrownBy(optimizer::swapInAverage).hasMessageContaining("averageWeights");
    assertThat(optimizer.stateBytes()).isZero();
  }
}
