package dev.descent.internal.cuda.step;

import static dev.descent.contract.Fixtures.assertClose;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static dev.descent.contract.Fixtures.widen;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.withinPercentage;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.contract.Fixtures;
import dev.descent.internal.cuda.NeedsCuda;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** The CPU and CUDA agree in the cases that {@link RandomAgreementTest} does not draw. */
@NeedsCuda
class AgreementTest {
  static final int ROWS = 137;
  static final int COLUMNS = 31;

  private record Outcome(Map<String, String> snapshot, List<float[]> weights) {}

  /**
   * Gradients of every size, with outliers, zeros and unusable elements, in whole chunks and in a
   * last block that is not full. With no average, the CPU takes bf16 elements in pairs.
   */
  @ParameterizedTest
  @MethodSource("kindsOfState")
  void unevenGradientsGiveTheSameBits(Rule rule) {
    assertThat(trainUnevenly(() -> Device.cuda(0), rule))
        .isEqualTo(trainUnevenly(Device::cpu, rule));
  }

  static Stream<Rule> kindsOfState() {
    return Stream.of(Rule.sgd(1e-3), Rule.momentum(1e-3), Rule.adamW(0.01), Rule.adamax(0.01));
  }

  private static Map<String, String> trainUnevenly(Supplier<Device> open, Rule rule) {
    int size = 2 * 4096 + 53;
    try (Device device = open.get()) {
      Optimizer.Builder builder = Optimizer.builder(device);
      for (Storage storage : List.of(Storage.BF16, Storage.COMPACT)) {
        for (DType type : List.of(DType.F32, DType.BF16)) {
          Parameter parameter = parameter(device, type + " " + storage, type, gaussian(0, size));
          builder.add(rule, List.of(parameter), storage);
        }
      }
      Optimizer optimizer = builder.build();
      SplittableRandom random = new SplittableRandom(1);
      for (int t = 1; t <= 6; t++) {
        float[] gradient = gaussian(t, size);
        for (int i = 0; i < size; i++) {
          int exponent = 126 - i / 32 - random.nextInt(1 + i / 32 % 23);
          gradient[i] = i % 37 == 0 ? 0 : Math.scalb(gradient[i], exponent);
        }
        gradient[4096 + t] = Float.intBitsToFloat(-1);
        gradient[size - t] = t % 2 == 0 ? Float.NEGATIVE_INFINITY : 1;
        optimizer.parameters().forEach(parameter -> parameter.gradient().copyFrom(gradient));
        assertThatThrownBy(
                () -> {
                  optimizer.step();
                  optimizer.synchronize();
                })
            .isInstanceOf(NonFiniteException.class);
      }
      return snapshot(optimizer);
    }
  }

  /** The CPU starts with short calls, which small tensors never get past. */
  @Test
  void longRunsOfElementsGiveTheSameBits() {
    assertThat(train(() -> Device.cuda(0), Rule.adamW(0.1), b -> b, 3001).snapshot())
        .isEqualTo(train(Device::cpu, Rule.adamW(0.1), b -> b, 3001).snapshot());
  }

  /** A last bit that differs can tip a 16- or 8-bit rounding, so those get one step of slack. */
  @Test
  void clippingByNormAgreesWithinRounding() {
    Rule rule = Rule.nesterov(1);
    List<float[]> cuda = train(() -> Device.cuda(0), rule, b -> b.clipNorm(1), ROWS).weights();
    List<float[]> cpu = train(Device::cpu, rule, b -> b.clipNorm(1), ROWS).weights();
    for (int i = 0; i < cpu.size(); i++) {
      assertClose(cuda.get(i), widen(cpu.get(i)), i == 0 ? 3e-7 : 0x1p-7);
    }
  }

  /**
   * Newton-Schulz magnifies rounding errors in the directions that a gradient lacks, and CUDA
   * rounds to fp16. So only the part along the gradient agrees. The norms go to the log, from which
   * a run on a GPU shows how large the rest is there.
   */
  @Test
  void muonMovesEquallyFarAlongAGradientOfRankOne() {
    float[] left = gaussian(1, ROWS);
    float[] right = gaussian(2, COLUMNS);
    float[] gradient = new float[ROWS * COLUMNS];
    for (int i = 0; i < gradient.length; i++) {
      gradient[i] = left[i / COLUMNS] * right[i % COLUMNS];
    }
    assertThat(muonsMoveAlong(gradient, () -> Device.cuda(0)))
        .isCloseTo(muonsMoveAlong(gradient, Device::cpu), withinPercentage(5));
  }

  private static double muonsMoveAlong(float[] gradient, Supplier<Device> open) {
    try (Device device = open.get()) {
      Parameter matrix =
          parameter(device, "w", DType.F32, new float[gradient.length], ROWS, COLUMNS);
      Fixtures.step(Fixtures.builderOf(Rule.muon(1), matrix).build(), matrix, gradient);
      float[] move = Fixtures.weights(matrix);
      double along = -dot(move, gradient) / Math.sqrt(dot(gradient, gradient));
      System.out.printf(
          "Muon on rank 1, on %s: %.3f along the gradient, %.3f in all%n",
          device, along, Math.sqrt(dot(move, move)));
      return along;
    }
  }

  private static double dot(float[] x, float[] y) {
    return IntStream.range(0, x.length).mapToDouble(i -> (double) x[i] * y[i]).sum();
  }

  private static Outcome train(
      Supplier<Device> open, Rule rule, UnaryOperator<Optimizer.Builder> stages, int rows) {
    try (Device device = open.get()) {
      Optimizer.Builder builder = stages.apply(Optimizer.builder(device));
      for (Storage storage : Storage.values()) {
        for (DType type : List.of(DType.F32, DType.BF16, DType.F16)) {
          float[] start = gaussian(0, rows * COLUMNS);
          builder.add(
              rule,
              List.of(parameter(device, type + " " + storage, type, start, rows, COLUMNS)),
              storage);
        }
      }
      Optimizer optimizer = builder.build();
      for (int t = 1; t <= 2; t++) {
        float[] gradient = gaussian(t, rows * COLUMNS);
        Arrays.fill(gradient, 0, 40, 0);
        Arrays.fill(gradient, 64, 100, 1e-20f);
        optimizer.parameters().forEach(parameter -> parameter.gradient().copyFrom(gradient));
        optimizer.step();
      }
      return new Outcome(
          snapshot(optimizer), optimizer.parameters().stream().map(Fixtures::weights).toList());
    }
  }
}
