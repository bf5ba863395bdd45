package dev.descent.contract;

import static dev.descent.contract.Fixtures.assertClose;
import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.bytes;
import static dev.descent.contract.Fixtures.filled;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.mean;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.step;
import static dev.descent.contract.Fixtures.tensor;
import static dev.descent.contract.Fixtures.weights;
import static dev.descent.contract.Fixtures.widen;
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
import dev.descent.contract.RuleTable.Row;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** 16-bit weights and their masters. */
abstract class PrecisionContract extends Contract {
  private static final int PATTERNS = 1 << 16;

  @ParameterizedTest
  @MethodSource(RULES)
  void theMasterIsExactlyTheFp32Run(Row row) {
    for (DType type : List.of(DType.BF16, DType.F16)) {
      Parameter half = parameter(device, "w", type, gaussian(0, 35), 5, 7);
      Parameter full = parameter(device, "w", DType.F32, weights(half), 5, 7);
      Optimizer ofHalf = builderOf(row.rule(), half).build();
      Optimizer ofFull = builderOf(row.rule(), full).build();
      for (int t = 1; t <= 4; t++) {
        // The gradient alternates between the weight's type and fp32.
        Tensor gradient = tensor(device, t % 2 == 0 ? type : DType.F32, gaussian(t, 35), 5, 7);
        ofHalf.setGradient("w", gradient);
        ofHalf.step();
        step(ofFull, full, gradient.toFloatArray());
      }
      assertThat(master(ofHalf, half)).containsExactly(weights(full));
      assertThat(weights(half)).containsExactly(tensor(device, type, weights(full)).toFloatArray());
    }
  }

  @ParameterizedTest
  @EnumSource(Storage.class)
  void smallStepsAddUpOnABf16Weight(Storage storage) {
    Parameter parameter = parameter(device, "w", DType.BF16, filled(4096, 1));
    parameter.gradient().copyFrom(filled(4096, 1));
    Optimizer optimizer = builderOf(Rule.sgd(1e-4), parameter).storage(storage).build();
    for (int t = 0; t < 1000; t++) {
      optimizer.step();
    }
    assertThat(mean(weights(parameter))).isCloseTo(0.9, within(0.002));
  }

  @Test
  void aVisibleBf16WeightRoundsTiesAwayFromZero() {
    Parameter parameter = parameter(device, "w", DType.BF16, new float[] {1, -1});
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).build();
    step(optimizer, parameter, -0x1p-8f, 0x1p-8f);
    assertThat(weights(parameter)).containsExactly(1 + 0x1p-7f, -1 - 0x1p-7f);
    step(optimizer, parameter, 0x1p-8f, -0x1p-8f);
    assertThat(master(optimizer, parameter)).containsExactly(1, -1);
  }

  @Test
  void fp16WeightsWithAZeroGradientDoNotChange() {
    Parameter parameter = parameter(device, "w", DType.F16, new float[] {1, 0, -0x1p-24f});
    Optimizer optimizer = builderOf(Rule.adam(0.1), parameter).build();
    optimizer.step();
    optimizer.synchronize();
    assertThat(weights(parameter)).containsExactly(1, 0, -0x1p-24f);
  }

  @ParameterizedTest
  @CsvSource({"BF16, FULL", "BF16, COMPACT", "F16, FULL"})
  void anOverwrittenWeightIsNotUndoneByItsMaster(DType type, Storage storage) {
    Parameter parameter = parameter(device, "w", type, gaussian(0, 4096));
    Optimizer optimizer = builderOf(Rule.sgd(0.01), parameter).storage(storage).build();
    step(optimizer, parameter, gaussian(1, 4096));
    parameter.weight().copyFrom(filled(4096, 50));
    step(optimizer, parameter, filled(4096, 100));
    assertClose(weights(parameter), widen(filled(4096, 49)), 0x1p-7);
  }

  @ParameterizedTest
  @CsvSource({
    "FULL, residual, -32768",
    "FULL, residual, 32767",
    "COMPACT, correction, -128",
    "COMPACT, correction, 127"
  })
  void everyBf16PatternSurvivesAnExtremeStaleResidual(
      Storage storage, String name, float residual) {
    Parameter parameter =
        new Parameter("w", patterns(DType.BF16), device.allocate(DType.BF16, PATTERNS));
    Optimizer optimizer = builderOf(Rule.sgd(1), parameter).storage(storage).build();
    optimizer.state("w").get(name).copyFrom(filled(PATTERNS, residual));
    assertStepMeetsInfinity(optimizer);
    assertThat(bytes(parameter.weight())).isEqualTo(bytes(patterns(DType.BF16)));
    assertThat(optimizer.state("w").get(name).toFloatArray()[0]).as("beside zero").isZero();
  }

  @Test
  void everyFp16PatternIsReadAndWrittenBack() {
    Parameter parameter =
        new Parameter("w", patterns(DType.F16), device.allocate(DType.F16, PATTERNS));
    assertStepMeetsInfinity(builderOf(Rule.sgd(1), parameter).build());
    assertThat(bytes(parameter.weight())).isEqualTo(bytes(patterns(DType.F16)));
  }

  @ParameterizedTest
  @EnumSource(names = {"BF16", "F16"})
  void copiesOnTheDeviceConvertEveryPatternAndEveryTieAsTheHostDoes(DType type) {
    Tensor halves = patterns(type);
    Tensor wide = device.allocate(DType.F32, PATTERNS);
    copy(halves, wide);
    assertThat(Arrays.equals(wide.toFloatArray(), halves.toFloatArray())).isTrue();
    float[] exact = halves.toFloatArray();
    float[] values = new float[3 * PATTERNS];
    for (int i = 0; i < PATTERNS - 1; i++) {
      float tie = exact[i] == 65504 ? 65520 : (float) ((exact[i] + (double) exact[i + 1]) / 2);
      values[3 * i] = Math.nextDown(tie);
      values[3 * i + 1] = tie;
      values[3 * i + 2] = Math.nextUp(tie);
    }
    Tensor narrow = device.allocate(type, values.length);
    copy(tensor(device, DType.F32, values), narrow);
    assertThat(Arrays.mismatch(narrow.toFloatArray(), tensor(device, type, values).toFloatArray()))
        .isEqualTo(-1);
  }

  private void copy(Tensor source, Tensor target) {
    BackendDevice.backendOf(device)
        .copy(DeviceTensor.spanOf(source), DeviceTensor.spanOf(target), 0);
  }

  private Tensor patterns(DType type) {
    short[] bits = new short[PATTERNS];
    for (int i = 0; i < PATTERNS; i++) {
      bits[i] = (short) i;
    }
    Tensor tensor = device.allocate(type, PATTERNS);
    tensor.copyFrom(0, MemorySegment.ofArray(bits));
    return tensor;
  }

  private static void assertStepMeetsInfinity(Optimizer optimizer) {
    assertThatThrownBy(
            () -> {
              optimizer.step();
              optimizer.synchronize();
            })
        .isInstanceOf(NonFiniteException.class);
  }

  private static float[] master(Optimizer optimizer, Parameter parameter) {
    Map<String, Tensor> state = optimizer.state(parameter.name());
    if (parameter.weight().type() == DType.F16) {
      return state.get("master").toFloatArray();
    }
    float[] values = weights(parameter);
    float[] residuals = state.get("residual").toFloatArray();
    for (int i = 0; i < values.length; i++) {
      values[i] = Float.intBitsToFloat(Float.floatToRawIntBits(values[i]) + (int) residuals[i]);
    }
    return values;
  }
}
