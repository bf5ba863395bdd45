package dev.descent.contract;

import static dev.descent.contract.Fixtures.assertClose;
import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.filled;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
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
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.contract.RuleTable.Row;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/** No NaN or infinity reaches a weight or the state, and none passes in silence. */
abstract class GuardContract extends Contract {
  private static final float NAN = Float.NaN;
  private static final float INFINITY = Float.POSITIVE_INFINITY;

  @ParameterizedTest
  @MethodSource(RULES)
  void aNonFiniteElementKeepsItsWeightAndStateWhileTheRestMoveOn(Row row) {
    Parameter good = parameter(device, "good", DType.F32, gaussian(0, 35), 5, 7);
    Parameter bad = parameter(device, "bad", DType.F32, gaussian(0, 35), 5, 7);
    Optimizer optimizer = builderOf(row.rule(), good, bad).averageWeights(0.5).build();
    step(optimizer, bad, gaussian(1, 35));
    List<Tensor> tensors = new ArrayList<>(optimizer.state("bad").values());
    tensors.removeIf(state -> state.size() != bad.weight().size());
    tensors.add(bad.weight());
    List<float[]> before = tensors.stream().map(Tensor::toFloatArray).toList();
    float[] gradient = gaussian(2, 35);
    gradient[0] = NAN;
    gradient[17] = INFINITY;
    gradient[34] = -INFINITY;
    assertFault(optimizer, () -> step(optimizer, bad, gradient), "bad");
    for (int k = 0; k < tensors.size(); k++) {
      float[] after = tensors.get(k).toFloatArray();
      for (int i = 0; i < after.length; i++) {
        assertThat(after[i]).isFinite();
        if (i % 17 == 0) {
          assertThat(after[i]).isEqualTo(before.get(k)[i]);
        }
      }
    }
    assertThat(weights(bad)[33]).isNotEqualTo(before.getLast()[33]);
    step(optimizer, bad, gaussian(3, 35));
    assertThat(optimizer.report().steps()).isEqualTo(3);
  }

  @ParameterizedTest
  @CsvSource({
    "BF16, FULL",
    "F16, FULL",
    "F32, BF16",
    "BF16, BF16",
    "F32, COMPACT",
    "BF16, COMPACT",
    "F16, COMPACT"
  })
  void everyFormatIsGuarded(DType type, Storage storage) {
    int size = 4099;
    Parameter parameter = parameter(device, "w", type, filled(size, 1));
    Optimizer optimizer = builderOf(Rule.adam(0.25), parameter).storage(storage).build();
    float[] gradient = filled(size, 1);
    gradient[5] = NAN;
    gradient[size - 1] = INFINITY;
    assertFault(optimizer, () -> step(optimizer, parameter, gradient), "w");
    double[] expected =
        IntStream.range(0, size).mapToDouble(i -> i == 5 || i == size - 1 ? 1 : 0.75).toArray();
    assertClose(weights(parameter), expected, 0.004);
    assertThat(optimizer.state("w").get("secondMoment").toFloatArray()[5]).isZero();
    step(optimizer, parameter, filled(size, 1));
    optimizer.synchronize();
  }

  @ParameterizedTest
  @CsvSource({"F32, FULL", "BF16, FULL", "F16, BF16", "F32, COMPACT", "BF16, COMPACT"})
  void aNonFiniteElementChangesNoBitOutsideItsBlock(DType type, Storage storage) {
    int size = 100_045; // By its second step, the CPU's loops take many blocks in each call.
    int block = 32 * 2900;
    List<float[]> results = new ArrayList<>();
    for (boolean spoiled : new boolean[] {false, true}) {
      Parameter parameter = parameter(device, "w", type, gaussian(0, size));
      Optimizer optimizer =
          builderOf(Rule.adamW(0.1), parameter).storage(storage).zeroGradients().build();
      step(optimizer, parameter, gaussian(1, size));
      float[] gradient = gaussian(2, size);
      if (spoiled) {
        gradient[block + 27] = NAN;
        assertFault(optimizer, () -> step(optimizer, parameter, gradient), "w");
      } else {
        step(optimizer, parameter, gradient);
      }
      assertThat(parameter.gradient().toFloatArray()).isEqualTo(new float[size]);
      step(optimizer, parameter, gaussian(3, size));
      results.add(weights(parameter));
      Arrays.fill(results.getLast(), block, block + 32, 0);
    }
    assertThat(Arrays.mismatch(results.get(1), results.get(0))).isEqualTo(-1);
  }

  @ParameterizedTest
  @MethodSource(RULES)
  void aNanThatTheCallerPutInTheStateGoesNoFurther(Row row) {
    Parameter parameter = parameter(device, "w", DType.F32, gaussian(0, 64), 8, 8);
    Optimizer optimizer = builderOf(row.rule(), parameter).build();
    step(optimizer, parameter, gaussian(1, 64));
    for (Tensor state : optimizer.state("w").values()) {
      if (state.type() == DType.F64) {
        continue; // The history of the rates belongs to no element.
      }
      float[] values = state.toFloatArray();
      for (int bits : new int[] {0x7fc00000, 0xffc00000}) {
        float[] spoiled = values.clone();
        spoiled[values.length == 64 ? 45 : 5] = Float.intBitsToFloat(bits); // Row 5, column 5.
        state.copyFrom(spoiled);
        float before = weights(parameter)[45];
        assertFault(optimizer, () -> step(optimizer, parameter, gaussian(2, 64)), "w");
        assertThat(weights(parameter)[45]).isEqualTo(before);
      }
      state.copyFrom(values);
    }
    step(optimizer, parameter, gaussian(3, 64));
    optimizer.synchronize();
  }

  @Test
  void aFiniteGradientThatOverflowsACacheCountsAsNonFinite() {
    Parameter parameter = vector("w", 1, 1);
    Optimizer optimizer = builderOf(Rule.adagrad(0.5), parameter).build();
    assertFault(optimizer, () -> step(optimizer, parameter, 3e19f, 2), "w");
    assertThat(weights(parameter)).containsExactly(1, 0.5f);
    assertThat(optimizer.state("w").get("cache").toFloatArray()).containsExactly(0, 4);
  }

  @Test
  void aHugeGradientWhoseMomentFitsIsUsed() {
    Parameter parameter = vector("w", 1);
    Optimizer optimizer = builderOf(Rule.adam(0.5), parameter).build();
    step(optimizer, parameter, 3e19f);
    optimizer.synchronize();
    assertThat(weights(parameter)[0]).isCloseTo(0.5f, within(1e-6f));
  }

  @ParameterizedTest
  @CsvSource({"F32, 3.4028235e38, 1e32", "BF16, 3.3895314e38, 1e36", "F16, 65504, 16"})
  void aWeightNeverOverflowsItsType(DType type, float largest, float push) {
    Parameter parameter = parameter(device, "w", type, new float[] {largest, -largest, 0});
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).build();
    assertFault(optimizer, () -> step(optimizer, parameter, -push, push, 1), "w");
    assertThat(weights(parameter)).containsExactly(largest, -largest, -1);
  }

  @Test
  void clippingByValueDoesNotHideAnInfinity() {
    Parameter parameter = vector("w", 0, 0);
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).clipValue(1).build();
    assertFault(optimizer, () -> step(optimizer, parameter, INFINITY, 5), "w");
    assertThat(weights(parameter)).containsExactly(0, -1);
    Optimizer measuring = builderOf(Rule.sgd(1), parameter).clipValue(1).clipNorm(1).build();
    measuring.step();
    assertThat(measuring.report().skipped()).isTrue();
  }

  @Test
  void zeroOverZeroIsCaughtButPaddingIsNot() {
    Parameter parameter = vector("w", 1, 1, 1);
    Optimizer optimizer =
        builderOf(Rule.adamax(1).withBetas(0, 0.5).withEpsilon(0), parameter).build();
    assertFault(optimizer, () -> step(optimizer, parameter, 0, 1, 1), "w");
    step(optimizer, parameter, 1, 0, 0);
    optimizer.synchronize();
    assertThat(weights(parameter)).containsExactly(0, 0, 0);
  }

  @Test
  void aFaultIsThrownOnceAndAtTheLatestByClose() {
    Parameter parameter = vector("w", 1);
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).build();
    assertThatThrownBy(
            () -> {
              try (optimizer) {
                step(optimizer, parameter, NAN);
              }
            })
        .isInstanceOf(NonFiniteException.class)
        .hasNoSuppressedExceptions();
    assertThatThrownBy(optimizer::step).hasMessageContaining("closed");
  }

  @ParameterizedTest
  @MethodSource(RULES)
  void afterAnOverflowOnTheFirstStepTheRunEqualsOneThatNeverSawIt(Row row) {
    List<Map<String, String>> results = new ArrayList<>();
    for (boolean overflows : new boolean[] {false, true}) {
      Parameter parameter = parameter(device, "w", DType.F32, gaussian(0, 6), 2, 3);
      Optimizer optimizer =
          builderOf(row.rule(), parameter)
              .clipNorm(1)
              .schedule(Schedule.warmup(5))
              .averageWeights(0.5)
              .zeroGradients()
              .build();
      if (overflows) {
        Map<String, String> before = snapshot(optimizer);
        step(optimizer, parameter, 1, 2, INFINITY, 4, 5, 6);
        assertThat(optimizer.report())
            .matches(r -> r.skipped() && r.steps() == 0 && r.skippedSteps() == 1);
        assertThat(snapshot(optimizer)).isEqualTo(before);
        assertThat(parameter.gradient().toFloatArray()).containsOnly(0);
      }
      step(optimizer, parameter, gaussian(1, 6));
      step(optimizer, parameter, gaussian(2, 6));
      assertThat(optimizer.report().skipped()).isFalse();
      results.add(snapshot(optimizer));
    }
    assertThat(results.get(1)).isEqualTo(results.get(0));
  }

  @Test
  void fiftySkipsInARowThrow() {
    Parameter parameter = vector("w", 1);
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).measureNorm().build();
    for (int t = 0; t < 99; t++) {
      step(optimizer, parameter, t == 49 ? 0 : NAN);
    }
    optimizer.synchronize();
    assertThatThrownBy(
            () -> {
              optimizer.step();
              optimizer.synchronize();
            })
        .isInstanceOf(NonFiniteException.class)
        .hasMessageContaining("50 steps in a row");
    step(optimizer, parameter, 1);
    assertThat(weights(parameter)).containsExactly(0);
  }

  private static void assertFault(Optimizer optimizer, Runnable step, String name) {
    assertThatThrownBy(
            () -> {
              step.run();
              optimizer.synchronize();
            })
        .hasMessageContaining("'" + name + "'")
        .isInstanceOfSatisfying(
            NonFiniteException.class, e -> assertThat(e.parameters()).containsExactly(name));
  }
}
