package dev.descent.contract;

import static dev.descent.contract.Fixtures.assertClose;
import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.step;
import static dev.descent.contract.Fixtures.weights;
import static dev.descent.contract.Fixtures.widen;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Muon;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.RmsProp;
import dev.descent.Rule;
import dev.descent.Tensor;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Settings that change between steps. */
abstract class SteeringContract extends Contract {
  @Test
  void oneCycleFollowsPyTorch() {
    assertFollows("one-cycle", RuleContract.TOLERANCE, t -> oneCycle(t, RuleContract.STEPS, 0.05));
  }

  @Test
  void aDecayThatLeavesZeroAndComesBackFollowsPyTorch() {
    assertFollows(
        "decay-schedule",
        RuleContract.TOLERANCE,
        t -> Rule.adamW(0.02).withWeightDecay(Math.max(0, 0.5 - Math.abs(t - 15) / 20.0)));
  }

  @Test
  void muonsMomentumWarmUpFollowsPyTorch() {
    assertFollows(
        "muon-warm-up",
        RuleContract.MUON_TOLERANCE,
        t -> Rule.muon(0.02).withMomentum(0.85 + 0.1 * Math.min(1, t / 30.0)));
  }

  @Test
  void aMomentumWarmUpLeavesTheOtherSettings() {
    Muon rule = Rule.muon(0.02).withWeightDecay(0).withPolarExpress();
    Optimizer optimizer =
        builderOf(rule, parameter(device, "w", DType.F32, gaussian(0, 35), 5, 7)).build();
    optimizer.setLearningRate(0, 0.5);
    optimizer.setSetting(0, "momentum", 0.85);
    assertThat(optimizer.rule(0)).isEqualTo(rule.withLearningRate(0.5).withMomentum(0.85));
  }

  /** Each numeric setting goes to another value, to zero and back, with the state in place. */
  @ParameterizedTest
  @MethodSource(RULES)
  void aChangedSettingEqualsANewOptimizerOnTheSameState(RuleTable.Row row) {
    Parameter parameter = parameter(device, "w", DType.F32, gaussian(0, 35), 5, 7);
    Optimizer optimizer = builderOf(row.rule(), parameter).clipNorm(1).build();
    Map<String, Tensor> state = optimizer.state("w");
    int t = 0;
    for (Rule rule : variations(row.rule())) {
      Parameter copy = parameter(device, "w", DType.F32, weights(parameter), 5, 7);
      try (Optimizer fresh = builderOf(rule, copy).clipNorm(1).build()) {
        fresh.state("w").forEach((name, buffer) -> buffer.copyFrom(state.get(name), 0));
        fresh.setStepCount("w", t++);
        optimizer.setRule(0, rule);
        step(optimizer, parameter, gaussian(t, 35));
        step(fresh, copy, gaussian(t, 35));
        assertThat(weights(parameter)).as(rule.toString()).isEqualTo(weights(copy));
        assertThat(optimizer.rule(0)).isEqualTo(rule);
      }
    }
  }

  @Test
  void muonsIterationChangesToo() {
    Rule other =
        Rule.muon(0.02).withNewtonSchulzSteps(2).withNewtonSchulzCoefficients(1.5, -0.5, 0);
    Parameter changed = parameter(device, "w", DType.F32, gaussian(0, 35), 5, 7);
    Parameter expected = parameter(device, "w", DType.F32, gaussian(0, 35), 5, 7);
    Optimizer optimizer = builderOf(Rule.muon(1), changed).build();
    optimizer.setRule(0, other);
    step(optimizer, changed, gaussian(1, 35));
    step(builderOf(other, expected).build(), expected, gaussian(1, 35));
    assertThat(weights(changed)).isEqualTo(weights(expected));
  }

  @Test
  void aChangeReachesOneGroupAndThoseWhoJoinItLater() {
    Parameter first = vector("first", 1);
    Parameter second = vector("second", 1);
    Parameter late = vector("late", 1);
    Optimizer optimizer = builderOf(Rule.sgd(1), first).add(Rule.sgd(1), List.of(second)).build();
    optimizer.setRule(1, Rule.sgd(0.5).withWeightDecay(0.5));
    optimizer.step();
    optimizer.add(1, List.of(late));
    optimizer.setLearningRate(1, 1);
    optimizer.step();
    assertThat(List.of(weights(first)[0], weights(second)[0], weights(late)[0]))
        .containsExactly(1f, 0.375f, 0.5f);
    assertThat(optimizer.rule(1)).isEqualTo(Rule.sgd(1).withWeightDecay(0.5));
  }

  @Test
  void refusesAnotherRuleAnotherOptionAndOtherState() {
    Parameter table =
        Parameter.sparse(
            "table",
            device.allocate(DType.F32, 2, 2),
            device.allocate(DType.I32, 1),
            device.allocate(DType.F32, 1, 2));
    Optimizer optimizer =
        builderOf(Rule.adam(1), table).add(Rule.rmsprop(1), List.of(vector("w", 1))).build();
    assertThatThrownBy(() -> optimizer.setRule(0, Rule.adamW(1)))
        .hasMessageContaining("it is Adam, not AdamW");
    assertThatThrownBy(() -> optimizer.setRule(0, Rule.adam(1).withAmsGrad()))
        .hasMessageContaining("amsGrad false");
    assertThatThrownBy(() -> optimizer.setRule(0, Rule.adam(1).withWeightDecay(1)))
        .hasMessageContainingAll("'table'", "sparse");
    assertThatThrownBy(() -> optimizer.setRule(1, Rule.rmsprop(2).withMomentum(0.5)))
        .hasMessageContaining("velocity");
    assertThat(List.of(optimizer.rule(0), optimizer.rule(1)))
        .containsExactly(Rule.adam(1), Rule.rmsprop(1));
  }

  /** The recipe in docs/long-runs.md. */
  private static Rule oneCycle(int step, int steps, double maxRate) {
    double peak = 0.3 * steps - 1;
    double phase = step <= peak ? step / peak : 1 - (step - peak) / (steps - 1 - peak);
    double height = (1 - Math.cos(Math.PI * phase)) / 2;
    double minRate = step <= peak ? maxRate / 25 : maxRate / 25 / 1e4;
    return Rule.adamW(minRate + height * (maxRate - minRate)).withBetas(0.95 - 0.1 * height, 0.999);
  }

  private static List<Rule> variations(Rule rule) {
    List<Rule> rules = new ArrayList<>(List.of(rule));
    rule.settings()
        .forEach(
            (name, value) -> {
              if (value instanceof Double own) {
                boolean needsNewState =
                    own == 0 && rule instanceof RmsProp && name.equals("momentum");
                for (double other :
                    new double[] {needsNewState ? 0 : 0.25, name.equals("epsilon") ? 0.5 : 0}) {
                  Map<String, Object> settings = new HashMap<>(rule.settings());
                  settings.put(name, other);
                  try {
                    rules.add(Rule.of(rule.name(), settings));
                  } catch (IllegalArgumentException outOfItsRange) {
                    settings.put(name, 1.05 * own);
                    rules.add(Rule.of(rule.name(), settings));
                  }
                }
              }
            });
    rules.add(rule);
    return rules;
  }

  private void assertFollows(String recording, double tolerance, IntFunction<Rule> ruleAt) {
    Parameter parameter = parameter(device, "w", DType.F32, Recording.floats("start"), 5, 3);
    Optimizer optimizer = builderOf(ruleAt.apply(0), parameter).build();
    for (int t = 0; t < RuleContract.STEPS; t++) {
      optimizer.setRule(0, ruleAt.apply(t));
      step(optimizer, parameter, Recording.floats("gradient@" + (t + 1)));
    }
    assertClose(weights(parameter), widen(Recording.floats(recording)), tolerance);
  }

  @ParameterizedTest
  @ValueSource(doubles = {1e-16, 1e-30})
  void anEpsilonThatTheFloorOfSquaresWouldOutweighIsRefused(double epsilon) {
    Parameter parameter = vector("w", 0);
    Rule tiny = Rule.adam(1).withEpsilon(epsilon);
    assertThatThrownBy(builderOf(tiny, parameter)::build).hasMessageContaining("epsilon");
    Optimizer optimizer = builderOf(Rule.adam(1).withEpsilon(1e-15), parameter).build();
    assertThatThrownBy(() -> optimizer.setRule(0, tiny)).hasMessageContaining("1.0E-15");
    Fixtures.step(optimizer, parameter, 1e-18f);
    assertThat(Fixtures.weights(parameter)[0] / (-1e-18 / (1e-18 + 1e-15))).isBetween(0.985, 1.0);
  }
}
