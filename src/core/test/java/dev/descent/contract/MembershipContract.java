package dev.descent.contract;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static dev.descent.contract.Fixtures.step;
import static dev.descent.contract.Fixtures.tensor;
import static dev.descent.contract.Fixtures.weights;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** Parameters that join, move and leave a running optimizer. */
abstract class MembershipContract extends Contract {
  @ParameterizedTest
  @MethodSource(RULES)
  void aParameterThatJoinsLateEqualsOneThatHadNoGradientUntilThen(RuleTable.Row row) {
    assertLateEqualsEarly(row.rule(), DType.F32, Storage.FULL, 6);
  }

  @ParameterizedTest
  @EnumSource
  void aLateParameterGetsItsGroupsStorage(Storage storage) {
    assertLateEqualsEarly(Rule.adagrad(0.1).withInitialAccumulator(0.5), DType.BF16, storage, 70);
  }

  @Test
  void addingLeavesTheOtherStateWhereItIsAndKeepsTheSettings() {
    Parameter first = vector("first", 0);
    Optimizer optimizer = builderOf(Rule.momentum(1), first).build();
    long address = optimizer.state("first").get("velocity").address();
    optimizer.setLearningRate(0, 0.5);
    optimizer.setGradientScale(4);
    Parameter second = vector("second", 0);
    optimizer.add(0, List.of(second));
    step(optimizer, second, 1);
    assertThat(weights(second)).containsExactly(-2);
    assertThat(optimizer.state("first").get("velocity").address()).isEqualTo(address);
    assertThat(optimizer.parameters()).containsExactly(first, second);
  }

  @Test
  void aRefusedChangeChangesNothing() {
    Parameter first = vector("first", 0, 0);
    Optimizer optimizer = builderOf(Rule.adam(1), first).averageWeights(0.5).build();
    step(optimizer, first, 1, 1);
    Map<String, String> before = snapshot(optimizer);
    long bytes = optimizer.stateBytes();
    Parameter overlapping = new Parameter("second", first.weight().slice(1, 1), null);
    assertThatThrownBy(() -> optimizer.add(0, List.of(overlapping)))
        .hasMessageContaining("overlaps");
    assertThatThrownBy(() -> optimizer.add(0, List.of(vector("first", 1))))
        .hasMessageContaining("both named 'first'");
    assertThatThrownBy(() -> optimizer.add(1, List.of(vector("second", 1))))
        .hasMessageContaining("group is 1");
    assertThatThrownBy(() -> optimizer.replace(List.of(vector("first", 1))))
        .hasMessageContaining("its state is for F32[2]");
    assertThatThrownBy(() -> optimizer.remove(List.of("first", "other")))
        .hasMessageContaining("'other'");
    optimizer.swapInAverage();
    assertThatThrownBy(() -> optimizer.add(0, List.of(vector("second", 1))))
        .hasMessageContaining("swapOutAverage");
    optimizer.swapOutAverage();
    assertThat(snapshot(optimizer)).isEqualTo(before);
    assertThat(optimizer.stateBytes()).isEqualTo(bytes);
  }

  @Test
  void parametersThatJoinOneAtATimeAreCheckedAgainstEachOtherAndAllTrain() {
    Tensor flat = device.allocate(DType.F32, 40);
    Tensor shared = tensor(device, DType.F32, new float[] {1, 1}); // It is only read.
    Optimizer optimizer = builderOf(Rule.momentum(1), vector("first", 0)).build();
    for (int i = 0; i < 20; i++) {
      Tensor gradient = i % 8 == 0 ? shared : tensor(device, DType.F32, new float[] {1, 1});
      optimizer.add(0, List.of(new Parameter("w" + i, flat.slice(2L * i, 2), gradient)));
    }
    assertThatThrownBy(() -> optimizer.add(0, List.of(vector("w19", 0))))
        .hasMessageContaining("both named");
    optimizer.add(0, List.of(vector("last", 0)));
    assertThatThrownBy(
            () -> optimizer.add(0, List.of(new Parameter("late", flat.slice(39, 1), null))))
        .hasMessageContainingAll("'w19'", "overlaps");
    optimizer.step();
    assertThat(flat.toFloatArray()).containsOnly(-1);
    assertThat(optimizer.parameters()).hasSize(22);
  }

  @Test
  void aWeightInTheOptimizersOwnStateIsRefused() {
    Optimizer optimizer = builderOf(Rule.momentum(1), vector("first", 0, 0)).build();
    Tensor velocity = optimizer.state("first").get("velocity");
    assertThatThrownBy(
            () -> optimizer.add(0, List.of(new Parameter("w", velocity.slice(1, 1), null))))
        .hasMessageContainingAll("'w'", "own state");
    assertThatThrownBy(() -> optimizer.replace(List.of(new Parameter("first", velocity, null))))
        .hasMessageContaining("own state");
  }

  @ParameterizedTest
  @EnumSource
  void aWeightThatMovesToAnotherAlignmentKeepsItsState(Storage storage) {
    Parameter still = parameter(device, "w", DType.BF16, gaussian(0, 5000));
    Parameter moving = parameter(device, "w", DType.BF16, gaussian(0, 5000));
    Optimizer expected = builderOf(Rule.adamW(0.1), still).storage(storage).build();
    Optimizer optimizer = builderOf(Rule.adamW(0.1), moving).storage(storage).build();
    for (int t = 1; t < 4; t++) {
      Tensor elsewhere = device.allocate(DType.BF16, 5010).slice(t, 5000);
      elsewhere.copyFrom(moving.weight(), 0);
      device.synchronize();
      moving.weight().close();
      moving = new Parameter("w", elsewhere, moving.gradient());
      optimizer.replace(List.of(moving));
      step(expected, still, gaussian(t, 5000));
      step(optimizer, moving, gaussian(t, 5000));
    }
    assertThat(snapshot(optimizer)).isEqualTo(snapshot(expected));
  }

  @Test
  void removingFreesTheStateOfThoseAddedTogether() {
    Parameter first = vector("first", 0);
    Optimizer optimizer = builderOf(Rule.momentum(1), first).build();
    long bytes = optimizer.stateBytes();
    Parameter second = vector("second", 0);
    optimizer.add(0, List.of(second));
    step(optimizer, second, 1);
    optimizer.remove(List.of("first"));
    step(optimizer, second, 0);
    assertThat(optimizer.stateBytes()).isEqualTo(bytes);
    assertThat(optimizer.stepCount("second")).isEqualTo(2);
    assertThat(weights(second)).containsExactly(-1.9f);
  }

  @Test
  void aFaultSurvivesAChangeOfParameters() {
    Parameter first = vector("first", 0);
    Optimizer optimizer = builderOf(Rule.sgd(1), first).build();
    assertThatThrownBy(
            () -> {
              step(optimizer, first, Float.NaN);
              optimizer.add(0, List.of(vector("second", 0)));
              optimizer.remove(List.of("first"));
              optimizer.synchronize();
            })
        .isInstanceOf(NonFiniteException.class)
        .hasMessageContaining("'first'");
  }

  @Test
  void usesAndFollowsStateInTheCallersMemory() {
    Tensor velocity = tensor(device, DType.F32, new float[] {10});
    Parameter parameter = vector("w", 0).withState(Map.of("velocity", velocity));
    Optimizer optimizer = builderOf(Rule.nesterov(1).withMomentum(0.5), parameter).build();
    step(optimizer, parameter, 1);
    assertThat(velocity.toFloatArray()).containsExactly(6);
    assertThat(optimizer.stateBytes()).isZero();
    velocity.close();
    assertThatThrownBy(optimizer::step).hasMessageContaining("its velocity is closed");
    Tensor moved = tensor(device, DType.F32, new float[] {20});
    optimizer.replace(List.of(parameter.withState(Map.of("velocity", moved))));
    optimizer.step();
    assertThat(moved.toFloatArray()).containsExactly(11);
  }

  @Test
  void refusesCallersStateThatDoesNotFit() {
    Parameter parameter = vector("w", 0, 0);
    Map<Map<String, Tensor>, String> reasons =
        Map.of(
            Map.of("velocity", device.allocate(DType.F32, 1)), "must be 2 F32 elements",
            Map.of("speed", device.allocate(DType.F32, 2)), "named [velocity], not [speed]",
            Map.of("velocity", parameter.weight()), "overlaps");
    reasons.forEach(
        (state, reason) ->
            assertThatThrownBy(
                    () -> builderOf(Rule.momentum(1), parameter.withState(state)).build())
                .hasMessageContaining(reason));
  }

  @Test
  void theGradientScaleChangesBetweenStepsAndComesBeforeTheNorm() {
    Parameter parameter = vector("w", 0, 0);
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).measureNorm().build();
    step(optimizer, parameter, 3, 4);
    optimizer.setGradientScale(0.5);
    optimizer.step();
    assertThat(optimizer.report().gradientNorm()).isEqualTo(2.5);
    optimizer.setGradientScale(1);
    optimizer.step();
    assertThat(weights(parameter)).containsExactly(-7.5f, -10);
    assertThatThrownBy(() -> optimizer.setGradientScale(0))
        .hasMessageContaining("gradientScale is 0");
  }

  @Test
  void aCopyBetweenTensorsRefusesWhatItWouldGetWrong() {
    Tensor all = tensor(device, DType.F32, new float[] {1, 2, 3});
    assertThatThrownBy(() -> all.slice(0, 2).copyFrom(all.slice(1, 2), 0))
        .hasMessageContaining("overlaps");
    assertThatThrownBy(() -> all.copyFrom(device.allocate(DType.F32, 2), 0))
        .hasMessageContaining("size");
    assertThatThrownBy(() -> all.copyFrom(device.allocate(DType.I32, 3), 0))
        .hasMessageContaining("convert");
    assertThat(all.toFloatArray()).containsExactly(1, 2, 3);
  }

  private void assertLateEqualsEarly(Rule rule, DType type, Storage storage, int side) {
    List<Map<String, String>> results = new ArrayList<>();
    for (boolean joinsLate : new boolean[] {false, true}) {
      Parameter first = parameter(device, "first", type, gaussian(0, side * side), side, side);
      Parameter late = parameter(device, "late", type, gaussian(1, side * side), side, side);
      Optimizer optimizer =
          builderOf(rule, first)
              .add(
                  rule,
                  joinsLate ? List.of() : List.of(new Parameter("late", late.weight(), null)),
                  storage)
              .averageWeights(0.5)
              .schedule(Schedule.cosine(5, 0.1))
              .clipNorm(1)
              .build();
      for (int t = 0; t < 4; t++) {
        if (t == 2 && joinsLate) {
          optimizer.add(1, List.of(late));
        } else if (t == 2) {
          optimizer.setGradient("late", late.gradient());
        }
        late.gradient().copyFrom(gaussian(20 + t, side * side));
        step(optimizer, first, gaussian(10 + t, side * side));
      }
      assertThat(optimizer.stepCount("late")).isEqualTo(2);
      results.add(snapshot(optimizer));
      optimizer.close();
    }
    assertThat(results.getLast()).isEqualTo(results.getFirst());
  }
}
