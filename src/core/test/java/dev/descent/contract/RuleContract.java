package dev.descent.contract;

import static dev.descent.contract.Fixtures.assertClose;
import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.step;
import static dev.descent.contract.Fixtures.tensor;
import static dev.descent.contract.Fixtures.weights;
import static dev.descent.contract.Fixtures.widen;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import dev.descent.DType;
import dev.descent.Muon;
import dev.descent.Optimizer;
import dev.descent.Options;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import dev.descent.contract.RuleTable.Row;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Each rule gives the numbers of its specification and of PyTorch or optax. */
abstract class RuleContract extends Contract {
  /** About 16 roundings of fp32, after 40 steps. */
  static final double TOLERANCE = 2e-6;

  /** Muon's products are rounded to 16 bits, in PyTorch and on CUDA. */
  static final double MUON_TOLERANCE = 6e-3;

  static final int STEPS = 40;
  static final int RATE_CHANGE = 20;

  static double tolerance(Row row) {
    return row.rule() instanceof Muon ? MUON_TOLERANCE : TOLERANCE;
  }

  @ParameterizedTest
  @MethodSource(RULES)
  void followsTheSpecification(Row row) {
    float[] start = gaussian(0, 15 * 7);
    Parameter parameter = parameter(device, "w", DType.F32, start, 15, 7);
    Optimizer optimizer = builderOf(row.rule(), parameter).build();
    Specification specification = new Specification(row.rule(), start, 7);
    for (int t = 1; t <= STEPS; t++) {
      step(optimizer, parameter, gaussian(t, start.length));
      specification.step(gaussian(t, start.length));
      assertClose(weights(parameter), specification.weights(), tolerance(row));
      if (t == RATE_CHANGE) {
        optimizer.setLearningRate(0, row.rule().learningRate() / 4);
        specification.setLearningRate(row.rule().learningRate() / 4);
      }
    }
  }

  @ParameterizedTest
  @MethodSource("dev.descent.contract.RuleTable#recorded")
  void followsThePeersRecording(Row row) {
    Parameter parameter = parameter(device, "w", DType.F32, Recording.floats("start"), 5, 3);
    Optimizer optimizer = builderOf(row.rule(), parameter).build();
    for (int t = 1; t <= STEPS; t++) {
      step(optimizer, parameter, Recording.floats("gradient@" + t));
      if (t == 1 || t == 10 || t == STEPS) {
        assertClose(
            weights(parameter), widen(Recording.floats(row.name() + "@" + t)), tolerance(row));
      }
      if (t == RATE_CHANGE) {
        optimizer.setLearningRate(0, row.rule().learningRate() / 4);
      }
    }
    if (row.rule().descriptor().keepsAverage()) {
      optimizer.swapInAverage();
      assertClose(weights(parameter), widen(Recording.floats(row.name() + "@average")), TOLERANCE);
    }
  }

  static Stream<Rule> cautiousRules() {
    return Rule.all().stream()
        .flatMap(
            rule ->
                rule instanceof Options.HasCautiousDecay<?> r
                    ? Stream.of(r.withCautiousDecay())
                    : Stream.empty());
  }

  /** Without the option, every weight would lose 10% in each step. */
  @ParameterizedTest
  @MethodSource("cautiousRules")
  void cautiousDecaySparesTheWeightsThatTheRuleMovesAwayFromZero(Rule cautious) {
    Rule rule = cautious.withLearningRate(0.01).withWeightDecay(10);
    Parameter parameter = parameter(device, "w", DType.F32, gaussian(0, 35), 5, 7);
    Optimizer optimizer = builderOf(rule, parameter).build();
    Specification specification = new Specification(rule, gaussian(0, 35), 7);
    for (int t = 1; t <= 2; t++) {
      step(optimizer, parameter, gaussian(t, 35));
      specification.step(gaussian(t, 35));
    }
    assertClose(weights(parameter), specification.weights(), tolerance(new Row("", rule)));
  }

  @Test
  void muonsUnclampedAdjustmentShortensTheStepOfAWideMatrix() {
    Muon original = Rule.muon(1).withWeightDecay(0);
    Parameter clamped = parameter(device, "w", DType.F32, new float[16], 2, 8);
    Parameter unclamped = parameter(device, "w", DType.F32, new float[16], 2, 8);
    step(builderOf(original, clamped).build(), clamped, gaussian(1, 16));
    Muon spectral = original.withRateAdjustment(Muon.RateAdjustment.SPECTRAL_UNCLAMPED);
    step(builderOf(spectral, unclamped).build(), unclamped, gaussian(1, 16));
    assertClose(
        weights(unclamped), Arrays.stream(widen(weights(clamped))).map(x -> x / 2).toArray(), 1e-7);
  }

  @Test
  void everyRuleAsAGroupOfOneOptimizerEqualsItAlone() {
    Optimizer.Builder together = Optimizer.builder(device);
    List<Parameter> shared = new ArrayList<>();
    List<Optimizer> optimizers = new ArrayList<>();
    for (Row row : RuleTable.rows()) {
      Parameter alone = parameter(device, row.name(), DType.F32, gaussian(0, 30), 5, 6);
      alone.gradient().copyFrom(gaussian(shared.size() + 1, 30));
      shared.add(
          new Parameter(
              row.name(), tensor(device, DType.F32, gaussian(0, 30), 5, 6), alone.gradient()));
      together.add(row.rule(), List.of(shared.getLast()));
      optimizers.add(builderOf(row.rule(), alone).build());
    }
    optimizers.add(together.build());
    for (int t = 0; t < 3; t++) {
      optimizers.forEach(Optimizer::step);
    }
    for (int i = 0; i < shared.size(); i++) {
      assertThat(weights(shared.get(i)))
          .as(shared.get(i).name())
          .containsExactly(weights(optimizers.get(i).parameters().getFirst()));
    }
  }

  @Test
  void nesterovStoresTheLookAheadPointOfTheLiteralMethod() {
    double mu = 0.9;
    double rate = 0.01;
    double x = 1.5;
    double v = 0;
    Parameter parameter = vector("w", 1.5f);
    Optimizer optimizer = builderOf(Rule.nesterov(rate), parameter).build();
    for (int t = 0; t < 50; t++) {
      v = mu * v - rate * Math.sinh(x + mu * v);
      x += v;
      step(optimizer, parameter, (float) Math.sinh(weights(parameter)[0]));
      assertClose(weights(parameter), new double[] {x + mu * v}, TOLERANCE);
    }
  }

  @Test
  void adamWithoutBiasCorrectionStartsWithTooLongAStep() {
    Parameter corrected = vector("corrected", 0);
    Parameter uncorrected = vector("uncorrected", 0);
    step(builderOf(Rule.adam(1), corrected).build(), corrected, 5);
    step(builderOf(Rule.adam(1).withoutBiasCorrection(), uncorrected).build(), uncorrected, 5);
    assertThat(weights(corrected)[0]).isCloseTo(-1f, within(1e-6f));
    assertThat(weights(uncorrected)[0]).isCloseTo((float) -Math.sqrt(10), within(1e-5f));
  }

  @Test
  void decayActsOnTheOldWeight() {
    Parameter decoupled = vector("decoupled", 4);
    Parameter coupled = vector("coupled", 4);
    step(builderOf(Rule.adamW(0.5).withWeightDecay(0.5), decoupled).build(), decoupled, 1);
    step(builderOf(Rule.sgd(0.5).withWeightDecay(0.5), coupled).build(), coupled, 1);
    assertThat(weights(decoupled)[0]).isCloseTo(2.5f, within(1e-6f));
    assertThat(weights(coupled)).containsExactly(2.5f);
  }

  @Test
  void aParameterWithoutAGradientIsLeftAloneAndKeepsItsOwnCount() {
    Parameter steady = vector("steady", 1, 2);
    Parameter fitful = vector("fitful", 1, 2);
    Optimizer optimizer = builderOf(Rule.adamW(0.1), steady, fitful).build();
    Specification specification = new Specification(Rule.adamW(0.1), new float[] {1, 2}, 1);
    for (int t = 1; t <= 9; t++) {
      optimizer.setGradient(
          "fitful", t % 3 == 0 ? tensor(device, DType.F32, gaussian(t, 2)) : null);
      step(optimizer, steady, 1, 1);
      if (t % 3 == 0) {
        specification.step(gaussian(t, 2));
      }
      assertClose(weights(fitful), specification.weights(), TOLERANCE);
    }
    assertThat(optimizer.stepCount("steady")).isEqualTo(9);
    assertThat(optimizer.stepCount("fitful")).isEqualTo(3);
  }

  @ParameterizedTest
  @ValueSource(longs = {1L << 24, (1L << 31) - 1, 1L << 32})
  void countsKeepCounting(long start) {
    Parameter parameter = vector("w", 0);
    Optimizer optimizer = builderOf(Rule.adam(1), parameter).build();
    optimizer.setStepCount("w", start);
    optimizer.setSchedulePosition(start);
    step(optimizer, parameter, 5);
    assertThat(optimizer.stepCount("w")).isEqualTo(start + 1);
    assertThat(optimizer.report().steps()).isEqualTo(start + 1);
    assertThat(weights(parameter)[0]).isCloseTo((float) -Math.sqrt(10), within(1e-5f));
  }

  @ParameterizedTest
  @MethodSource(RULES)
  void noSubnormalIsEverStored(Row row) {
    float[] tiny = {1e-20f, -1e-20f, 1e-30f, 3e-38f, 1e-42f, 0};
    Parameter parameter = parameter(device, "w", DType.F32, new float[6], 2, 3);
    Optimizer optimizer = builderOf(row.rule(), parameter).build();
    for (int t = 0; t < 12; t++) {
      step(optimizer, parameter, t < 4 ? tiny : new float[6]);
      for (Tensor state : optimizer.state("w").values()) {
        for (float value : state.toFloatArray()) {
          assertThat(value == 0 || Math.abs(value) >= Float.MIN_NORMAL).as("%s", value).isTrue();
        }
      }
    }
    optimizer.synchronize();
  }

  @ParameterizedTest
  @ValueSource(floats = {0, 1e-12f, 1, 1e25f})
  void lambStepsInProportionToItsWholeTensor(float scale) {
    float[] start = gaussian(0, 20_000);
    for (int i = 0; i < start.length; i++) {
      start[i] *= scale;
    }
    Parameter parameter = vector("w", start);
    Specification specification = new Specification(Rule.lamb(0.1), start, 1);
    step(
        builderOf(Rule.lamb(0.1), vector("other", 5, 6), parameter).build(),
        parameter,
        gaussian(1, start.length));
    specification.step(gaussian(1, start.length));
    assertThat(parameter.weight().toDoubleArray())
        .containsExactly(specification.weights(), within(TOLERANCE * (scale == 0 ? 1 : scale)));
  }
}
