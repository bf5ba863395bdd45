package dev.descent.contract;

import static dev.descent.contract.Fixtures.assertClose;
import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.step;
import static dev.descent.contract.Fixtures.weights;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.descent.DType;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The averages of the weights: that of {@code averageWeights}, and those that rules keep. */
abstract class AverageContract extends Contract {
  /** Each step's share of the move is less than half of fp32's spacing at 1. */
  @ParameterizedTest
  @CsvSource({"0.99999,1.005", "0.999999,1.005", "0.999999,0.995", "0.999999,-1.005"})
  void followsASmallMove(double decay, float target) {
    float start = Math.signum(target);
    Parameter parameter = vector("w", Fixtures.filled(1024, start));
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).averageWeights(decay).build();
    optimizer.step();
    assertThat(Fixtures.state(optimizer, "w", "average")).containsOnly(start);
    parameter.weight().copyFrom(Fixtures.filled(1024, target));
    for (int t = 0; t < 500; t++) {
      optimizer.step();
    }
    double moved = Fixtures.mean(Fixtures.state(optimizer, "w", "average")) - start;
    assertThat(moved / (target - start) / (1 - Math.pow(decay, 500))).isCloseTo(1, within(0.02));
  }

  static Stream<Rule> averagingRules() {
    return Stream.of(Rule.asgd(1).withDecay(0.1).withAveragingStart(2), Rule.scheduleFreeAdamW(1));
  }

  /** The parameters start at different rates, so they have different histories at equal counts. */
  @ParameterizedTest
  @MethodSource("averagingRules")
  void aRulesOwnAverageFollowsEachParametersRates(Rule rule) {
    double[] rates = {0, 0.01, 0.03, 0.02, 0.05, 0.05, 0.01, 0.04};
    List<Parameter> parameters =
        List.of(vector("a", gaussian(0, 37)), vector("b", gaussian(0, 37)));
    List<Specification> expected =
        parameters.stream().map(_ -> new Specification(rule, gaussian(0, 37), 1)).toList();
    Parameter plain = vector("plain", 7);
    Optimizer optimizer =
        Optimizer.builder(device)
            .add(rule, parameters)
            .add(Rule.sgd(1), List.of(plain))
            .clipNorm(1e9)
            .build();
    for (int t = 0; t < rates.length; t++) {
      optimizer.setLearningRate(0, rates[t]);
      for (int i = 0; i < 2; i++) {
        boolean rests = t == (i == 0 ? 2 : 0);
        Parameter parameter = parameters.get(i);
        parameter.gradient().copyFrom(gaussian(t + 1, 37));
        optimizer.setGradient(parameter.name(), rests ? null : parameter.gradient());
        if (!rests) {
          expected.get(i).setLearningRate(rates[t]);
          expected.get(i).step(gaussian(t + 1, 37));
        }
      }
      optimizer.step();
    }
    optimizer.swapInAverage();
    assertThat(weights(plain)).containsExactly(7);
    for (int i = 0; i < 2; i++) {
      assertClose(weights(parameters.get(i)), expected.get(i).average(), RuleContract.TOLERANCE);
    }
    optimizer.swapOutAverage();
    for (int i = 0; i < 2; i++) {
      assertClose(weights(parameters.get(i)), expected.get(i).weights(), RuleContract.TOLERANCE);
    }
  }

  @ParameterizedTest
  @CsvSource({"BF16, 0.008", "F16, 0.001"})
  void theScheduleFreeAverageOfAHalfWeightUsesThePresentBeta(DType type, double tolerance) {
    Parameter parameter = Fixtures.parameter(device, "w", type, gaussian(0, 37));
    Optimizer optimizer = builderOf(Rule.scheduleFreeAdamW(0.5), parameter).build();
    step(optimizer, parameter, gaussian(1, 37));
    step(optimizer, parameter, gaussian(2, 37));
    optimizer.setRule(0, Rule.scheduleFreeAdamW(0.5).withBetas(0.5, 0.999));
    float[] y = weights(parameter);
    float[] offsets = Fixtures.state(optimizer, "w", "iterateOffset");
    optimizer.swapInAverage();
    assertClose(
        weights(parameter),
        IntStream.range(0, 37).mapToDouble(i -> y[i] - offsets[i]).toArray(),
        tolerance);
    optimizer.swapOutAverage();
    assertThat(weights(parameter)).isEqualTo(y);
  }

  @ParameterizedTest
  @CsvSource({"F32, FULL", "BF16, FULL", "BF16, BF16", "BF16, COMPACT", "F16, FULL"})
  void theScheduleFreeAverageIsTheNearestValueToThatOfTheMaster(DType type, Storage storage) {
    int size = 4096 + 37;
    Parameter parameter = Fixtures.parameter(device, "w", type, gaussian(0, size));
    Rule rule = Rule.scheduleFreeAdamW(0.01).withBetas(0.5, 0.9);
    Optimizer optimizer = builderOf(rule, parameter).storage(storage).build();
    for (int t = 1; t <= 3; t++) {
      step(optimizer, parameter, gaussian(t, size));
    }
    float[] average = masters(optimizer, parameter);
    float[] offsets = Fixtures.state(optimizer, "w", "iterateOffset");
    for (int i = 0; i < size; i++) {
      average[i] -= offsets[i];
    }
    Map<String, String> before = Fixtures.snapshot(optimizer);
    optimizer.swapInAverage();
    assertThat(weights(parameter)).isEqualTo(Fixtures.tensor(device, type, average).toFloatArray());
    optimizer.swapOutAverage();
    assertThat(Fixtures.snapshot(optimizer)).isEqualTo(before);
  }

  private static float[] masters(Optimizer optimizer, Parameter parameter) {
    Map<String, Tensor> state = optimizer.state(parameter.name());
    float[] masters = state.getOrDefault("master", parameter.weight()).toFloatArray();
    Tensor low = state.getOrDefault("residual", state.get("correction"));
    if (low != null) {
      ByteBuffer bits = ByteBuffer.wrap(Fixtures.bytes(low)).order(ByteOrder.LITTLE_ENDIAN);
      for (int i = 0; i < masters.length; i++) {
        int rest = low.type() == DType.I16 ? bits.getShort() : bits.get() << 8;
        masters[i] = Float.intBitsToFloat(Float.floatToIntBits(masters[i]) + rest);
      }
    }
    return masters;
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3})
  void asgdsAverageStartsAtAWeightThatTheGuardHeldBack(int badSteps) {
    Parameter parameter = vector("w", 5, 5);
    Optimizer optimizer =
        builderOf(Rule.asgd(1).withDecay(0).withAveragingStart(0), parameter).build();
    for (int t = 1; t <= 4; t++) {
      if (t <= badSteps) {
        assertThatThrownBy(
                () -> {
                  step(optimizer, parameter, Float.NaN, 0);
                  optimizer.synchronize();
                })
            .isInstanceOf(NonFiniteException.class);
      } else {
        step(optimizer, parameter, 0, 0);
      }
      assertThat(Fixtures.state(optimizer, "w", "iterateAverage")).containsExactly(5, 5);
    }
  }

  /** The difference between such a weight and its average is beyond fp32. */
  @ParameterizedTest
  @ValueSource(doubles = {0, 0.25, 0.75})
  void aHugeWeightThatChangesSignIsAveraged(double decay) {
    Parameter parameter = vector("w", 0x1.8p127f, -0x1.8p127f, 1);
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).averageWeights(decay).build();
    optimizer.step();
    parameter.weight().copyFrom(new float[] {-0x1.8p127f, 0x1.8p127f, 1});
    step(optimizer, parameter, -0x1p126f, 0x1p126f, 0);
    optimizer.synchronize();
    float average = (float) (decay * 0x1.8p127 - (1 - decay) * 0x1p127);
    assertThat(weights(parameter)).containsExactly(-0x1p127f, 0x1p127f, 1);
    assertThat(Fixtures.state(optimizer, "w", "average")).containsExactly(average, -average, 1);
  }

  @Test
  void averageWeightsTakesThePlaceOfARulesOwnAverage() {
    Parameter parameter = vector("w", 4);
    Optimizer optimizer =
        builderOf(Rule.asgd(1).withDecay(0), parameter).averageWeights(0.5).build();
    step(optimizer, parameter, 2);
    optimizer.swapInAverage();
    assertThat(weights(parameter)).containsExactly(3);
  }

  /** The tensor is long enough to be searched in two parts, and only its last value is filled. */
  @ParameterizedTest
  @CsvSource({"average, 0, 4", "average, 7, 7", "iterateAverage, 0, 4", "iterateAverage, 7, 7"})
  void aStepCountStartsAnAverageUnlessItWasFilled(String state, float filled, float expected) {
    int size = (1 << 18) + 1;
    Parameter parameter = vector("w", Fixtures.filled(size, 4));
    Optimizer.Builder builder = builderOf(Rule.asgd(1).withAveragingStart(0), parameter);
    Optimizer optimizer = (state.equals("average") ? builder.averageWeights(0.5) : builder).build();
    optimizer.state("w").get(state).slice(size - 1, 1).copyFrom(new float[] {filled});

    optimizer.setStepCount("w", 100);
    optimizer.swapInAverage();

    assertThat(weights(parameter)[size - 1]).isEqualTo(expected);
  }

  @Test
  void withoutItsBiasTheStartHasNoShare() {
    Parameter parameter = vector("w", 100);
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).averageWeightsDebiased(0.9).build();
    double sum = 0;
    for (int t = 1; t <= 5; t++) {
      step(optimizer, parameter, t == 1 ? 99 : -1);
      sum = 0.9 * sum + 0.1 * t;
      assertThat((double) Fixtures.state(optimizer, "w", "average")[0])
          .isCloseTo(sum / (1 - Math.pow(0.9, t)), within(1e-5));
    }
  }
}
