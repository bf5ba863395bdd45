package dev.descent.contract;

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
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import dev.descent.DType;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.contract.RuleTable.Row;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.StateCodec;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** State in 16 and 8 bits. */
abstract class StorageContract extends Contract {
  private static final int SIZE = 4096;

  @ParameterizedTest
  @MethodSource(RULES)
  void everyRuleStaysCloseToFullStorage(Row row) {
    double[] start = widen(gaussian(0, SIZE));
    double[] full = widen(train(row.rule(), Storage.FULL));
    for (Storage storage : List.of(Storage.BF16, Storage.COMPACT)) {
      double[] reduced = widen(train(row.rule(), storage));
      // Lion takes a sign, which rounding flips for the few elements that are near zero.
      double share = row.name().startsWith("lion") ? 0.1 : 0.03;
      assertThat(distance(reduced, full))
          .as("%s", storage)
          .isLessThan(share * distance(full, start));
    }
  }

  @ParameterizedTest
  @CsvSource({
    "F32, FULL, 8",
    "BF16, FULL, 10",
    "F16, FULL, 12",
    "F32, BF16, 4",
    "BF16, BF16, 4",
    "F16, BF16, 8",
    "F32, COMPACT, 2.25",
    "BF16, COMPACT, 3.25",
    "F16, COMPACT, 6.25"
  })
  void adamWHoldsTheStatedBytes(DType type, Storage storage, double bytes) {
    Optimizer optimizer =
        builderOf(Rule.adamW(1), parameter(device, "w", type, new float[SIZE]))
            .storage(storage)
            .build();
    assertThat(optimizer.stateBytes()).isEqualTo((long) (bytes * SIZE));
    assertThat(optimizer.state("w").values().stream().mapToLong(Tensor::byteSize).sum())
        .isEqualTo(optimizer.stateBytes());
  }

  @Test
  void storageIsChosenForEachGroupAndSmallTensorsStayFull() {
    Optimizer optimizer =
        builderOf(
                Rule.adam(1),
                vector("large", new float[SIZE]),
                vector("small", new float[SIZE - 1]))
            .add(Rule.adam(1), List.of(vector("middle", new float[SIZE])), Storage.BF16)
            .storage(Storage.COMPACT)
            .build();
    assertThat(
            Stream.of("large", "small", "middle")
                .map(name -> optimizer.state(name).get("firstMoment").type()))
        .containsExactly(DType.I8, DType.F32, DType.BF16);
  }

  @ParameterizedTest
  @CsvSource({"BF16, 0", "BF16, 1", "COMPACT, 0", "COMPACT, 1", "COMPACT, 20"})
  void slowDecaySurvivesRounding(Storage storage, float steadyNeighbour) {
    Parameter parameter = vector("w", new float[SIZE]);
    Optimizer optimizer = builderOf(Rule.adam(0), parameter).storage(storage).build();
    step(optimizer, parameter, filled(SIZE, (float) Math.sqrt(1000)));
    float[] gradient = new float[SIZE];
    for (int i = 0; i < SIZE; i += 32) {
      gradient[i] = steadyNeighbour;
    }
    parameter.gradient().copyFrom(gradient);
    for (int t = 0; t < 1000; t++) {
      optimizer.step();
    }
    float[] moments = decode(optimizer, "secondMoment");
    double mean =
        IntStream.range(0, SIZE)
            .filter(i -> i % 32 != 0)
            .mapToDouble(i -> moments[i])
            .average()
            .orElseThrow();
    assertThat(mean).isCloseTo(0.368, within(0.012));
  }

  @ParameterizedTest
  @ValueSource(floats = {1e-20f, 1e-34f})
  void tinyGradientsDoNotEraseABlock(float gradient) {
    Parameter parameter = vector("w", new float[SIZE]);
    Optimizer optimizer = builderOf(Rule.adam(1), parameter).storage(Storage.COMPACT).build();
    step(optimizer, parameter, filled(SIZE, gradient));
    optimizer.step();
    assertThat(mean(decode(optimizer, "firstMoment")))
        .isCloseTo(0.19 * gradient, withinPercentage(1));
    assertThat(mean(decode(optimizer, "secondMoment"))).isPositive();
  }

  @ParameterizedTest
  @ValueSource(floats = {1e2f, 1e4f, 1e8f})
  void anOutlierDoesNotMakeItsNeighboursStepsExplode(float outlier) {
    Parameter parameter = vector("w", new float[SIZE]);
    Optimizer optimizer = builderOf(Rule.adam(1), parameter).storage(Storage.COMPACT).build();
    for (int t = 0; t < 30; t++) {
      float[] before = weights(parameter);
      float[] gradient = t < 10 ? gaussian(t, SIZE) : new float[SIZE];
      for (int i = 0; t == 9 && i < SIZE; i += 32) {
        gradient[i] = outlier;
      }
      step(optimizer, parameter, gradient);
      assertThat(weights(parameter)).containsExactly(before, within(1.2f));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {SIZE + 13, SIZE + 77, SIZE + 95})
  void aDryRunReadsTheLastBlockWithItsOwnScale(int size) {
    float[] gradient = new float[size];
    Arrays.fill(gradient, size - 5, size, 1);
    List<float[]> results = new ArrayList<>();
    for (Storage storage : List.of(Storage.FULL, Storage.COMPACT)) {
      Parameter parameter = vector("w", filled(size, 1));
      Optimizer optimizer = builderOf(Rule.lamb(0.01), parameter).storage(storage).build();
      for (int t = 0; t < 4; t++) {
        step(optimizer, parameter, gradient);
      }
      results.add(weights(parameter));
    }
    assertThat(results.get(1)).containsExactly(results.get(0), within(1e-4f));
  }

  @Test
  void adaGradStartsFromItsInitialAccumulatorInCompactForm() {
    Optimizer optimizer =
        builderOf(Rule.adagrad(1).withInitialAccumulator(0.1), vector("w", new float[300_001]))
            .storage(Storage.COMPACT)
            .build();
    assertThat(decode(optimizer, "cache")).containsOnly(0.1f);
  }

  @ParameterizedTest
  @EnumSource(names = {"BF16", "COMPACT"})
  void noiseDependsOnTheSeedAndTheNameButNotOnTheOtherParameters(Storage storage) {
    byte[] reference = round(storage, 1, "w", false);
    assertThat(round(storage, 1, "w", true)).isEqualTo(reference);
    assertThat(round(storage, 2, "w", false)).isNotEqualTo(reference);
    assertThat(round(storage, 1, "v", false)).isNotEqualTo(reference);
  }

  private byte[] round(Storage storage, long seed, String name, boolean afterAnother) {
    Parameter parameter = vector(name, new float[SIZE]);
    Parameter[] all =
        afterAnother
            ? new Parameter[] {vector("other", new float[5000]), parameter}
            : new Parameter[] {parameter};
    Optimizer optimizer = builderOf(Rule.momentum(1), all).storage(storage).seed(seed).build();
    step(optimizer, parameter, gaussian(1, SIZE));
    return bytes(optimizer.state(name).get("velocity"));
  }

  private float[] train(Rule rule, Storage storage) {
    Parameter parameter = parameter(device, "w", DType.F32, gaussian(0, SIZE), 256, 16);
    Optimizer optimizer = builderOf(rule, parameter).storage(storage).build();
    for (int t = 1; t <= 3; t++) {
      step(optimizer, parameter, gaussian(t, SIZE));
    }
    return weights(parameter);
  }

  private static double distance(double[] a, double[] b) {
    return Specification.norm(IntStream.range(0, a.length).mapToDouble(i -> a[i] - b[i]).toArray());
  }

  private static float[] decode(Optimizer optimizer, String name) {
    Tensor stored = optimizer.state("w").get(name);
    Tensor scales = optimizer.state("w").get(name + "Scale");
    return StateCodec.decode(onHost(stored), scales == null ? null : scales.toFloatArray());
  }

  private static Span onHost(Tensor tensor) {
    return new Span(MemorySegment.ofArray(bytes(tensor)), tensor.type());
  }
}
