package dev.descent.contract;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.bytes;
import static dev.descent.contract.Fixtures.filled;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.mean;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.step;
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
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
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
  void aStateThatAStorageCannotHoldSafelyGetsMoreBits() {
    for (Storage storage : List.of(Storage.BF16, Storage.COMPACT)) {
      assertThat(typeOf(Rule.rmsprop(1).withCentering(), storage, "mean")).isEqualTo(DType.F32);
      assertThat(typeOf(Rule.rmsprop(1).withCentering(), storage, "variance"))
          .isEqualTo(DType.BF16);
      assertThat(typeOf(Rule.adamax(1), storage, "infinityNorm")).isEqualTo(DType.BF16);
      for (String state : List.of("secondMoment", "maxSecondMoment")) {
        assertThat(typeOf(Rule.adam(1).withAmsGrad(), storage, state)).isEqualTo(DType.BF16);
      }
    }
    assertThat(typeOf(Rule.adamax(1), Storage.FULL, "infinityNorm")).isEqualTo(DType.F32);
    assertThat(typeOf(Rule.adamax(1), Storage.COMPACT, "firstMoment")).isEqualTo(DType.I8);
  }

  /** After one step of these rules the state is the gradient, or its square. */
  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 3, 4, 6, 7, 8, 9, 12, 13, 15})
  void compactCodesKeepEachValueWithinOneStep(int octaves) {
    float[] gradient = new float[SIZE + 7];
    SplittableRandom random = new SplittableRandom(octaves);
    for (int i = 0; i < gradient.length; i++) {
      int top = i / 32 % 80 - 30;
      double size = Math.pow(2, top - random.nextDouble() * (octaves + 0.01));
      gradient[i] = i % 11 == 0 ? 0 : (float) (random.nextBoolean() ? size : -size);
    }
    float[] velocity = stateAfter(Rule.momentum(0), "velocity", gradient);
    float[] cache = stateAfter(Rule.adagrad(0), "cache", gradient);
    double unsignedStep = (2 * octaves + 0.02) / 126;
    for (int i = 0; i < gradient.length; i++) {
      double g = gradient[i];
      double nearZero = Math.scalb(1.0, i / 32 % 80 - 30 - Math.clamp(octaves, 6, 11));
      assertThat(Math.abs(velocity[i] - g))
          .isLessThanOrEqualTo(g == 0 ? 0 : Math.abs(g) / 8 + nearZero);
      assertThat(Math.abs(cache[i] - g * g)).isLessThanOrEqualTo(unsignedStep * g * g);
    }
  }

  @Test
  void compactStateNeverRoundsUpToInfinity() {
    float[] gradient = new float[SIZE];
    for (int i = 0; i < SIZE; i++) {
      int block = i / 32;
      gradient[i] = i % 32 == 0 ? -Float.MAX_VALUE / (1 + block * 0.04f) : i % 2 * 1e30f;
    }
    float[] velocity = stateAfter(Rule.momentum(0), "velocity", gradient);
    for (int i = 0; i < SIZE; i++) {
      gradient[i] = Math.nextDown((float) Math.sqrt(Math.abs(gradient[i])));
    }
    float[] cache = stateAfter(Rule.adagrad(0), "cache", gradient);
    for (int i = 0; i < SIZE; i += 32) {
      double size = (double) gradient[i] * gradient[i];
      assertThat(-velocity[i] / size).isBetween(0.75, 1.13);
      assertThat(cache[i] / size).isBetween(0.87, 1.13);
    }
  }

  @Test
  void aFadingCompactVelocityReachesZeroWithoutBecomingSubnormal() {
    Parameter parameter = vector("w", new float[SIZE]);
    Rule rule = Rule.momentum(0).withMomentum(0.5);
    Optimizer optimizer = builderOf(rule, parameter).storage(Storage.COMPACT).build();
    step(optimizer, parameter, filled(SIZE, 0x1p-110f));
    for (int t = 0; t < 40; t++) {
      step(optimizer, parameter, new float[SIZE]);
      for (float velocity : decode(optimizer, "velocity")) {
        assertThat(velocity == 0 || velocity >= Float.MIN_NORMAL).isTrue();
      }
    }
    assertThat(decode(optimizer, "velocity")).containsOnly(0);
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
      // In the first steps, a block's least first moment can be off by a good part of itself.
      assertThat(weights(parameter)).containsExactly(before, within(t < 3 ? 1.25f : 1.05f));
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
    for (int i = 0; i < size; i++) {
      // The last five have moved by about 1, and the others by 0.01.
      assertThat(results.get(1)[i])
          .isCloseTo(results.get(0)[i], within(i < size - 5 ? 1e-4f : 2e-3f));
    }
  }

  @Test
  void adaGradStartsFromItsInitialAccumulatorInCompactForm() {
    Optimizer optimizer =
        builderOf(Rule.adagrad(1).withInitialAccumulator(0.1), vector("w", new float[300_001]))
            .storage(Storage.COMPACT)
            .build();
    // The finest code is 32 steps of fp32 wide.
    assertThat(decode(optimizer, "cache"))
        .containsExactly(filled(300_001, 0.1f), within(16 * Math.ulp(0.1f)));
  }

  @ParameterizedTest
  @EnumSource(names = {"BF16", "COMPACT"})
  void noiseDependsOnTheSeedAndTheNameButNotOnTheOtherParameters(Storage storage) {
    byte[] reference = round(storage, 1, "w", false);
    assertThat(round(storage, 1, "w", true)).isEqualTo(reference);
    assertThat(round(storage, 2, "w", false)).isNotEqualTo(reference);
    assertThat(round(storage, 1, "v", false)).isNotEqualTo(reference);
  }

  private DType typeOf(Rule rule, Storage storage, String state) {
    Optimizer optimizer = builderOf(rule, vector("w", new float[SIZE])).storage(storage).build();
    return optimizer.state("w").get(state).type();
  }

  private float[] stateAfter(Rule rule, String state, float[] gradient) {
    Parameter parameter = vector("w", new float[gradient.length]);
    Optimizer optimizer = builderOf(rule, parameter).storage(Storage.COMPACT).build();
    step(optimizer, parameter, gradient);
    return decode(optimizer, state);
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
    return Fixtures.state(optimizer, "w", name);
  }

  /** With β₂ at 0.5, the moments that get no gradient fall 40 powers of two below the others. */
  @ParameterizedTest
  @EnumSource(Storage.class)
  void lionKeepsItsDirectionWhereGradientsStop(Storage storage) {
    Parameter parameter = vector("w", new float[4096]);
    Optimizer optimizer =
        builderOf(Rule.lion(1).withBetas(0.5, 0.5), parameter).storage(storage).build();
    float[] gradient = Fixtures.filled(4096, 1);
    for (int t = 0; t <= 40; t++) {
      step(optimizer, parameter, gradient);
      for (int i = 0; i < gradient.length; i += 2) {
        gradient[i] = 0;
      }
    }
    assertThat(weights(parameter)).containsOnly(-41);
  }
}
