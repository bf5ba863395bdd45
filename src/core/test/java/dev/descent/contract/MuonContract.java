package dev.descent.contract;

import static dev.descent.contract.Fixtures.assertClose;
import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static dev.descent.contract.Fixtures.step;
import static dev.descent.contract.Fixtures.weights;
import static dev.descent.contract.Fixtures.widen;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import dev.descent.DType;
import dev.descent.Muon;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Muon's shapes, its iteration and NorMuon. */
abstract class MuonContract extends Contract {
  private static final Muon MUON = Rule.muon(1).withWeightDecay(0);

  /** CUDA takes the Gram form where one side is more than 1.5 times the other. */
  @ParameterizedTest
  @CsvSource({"40, 150", "150, 40", "33, 33", "1, 70", "20, 30", "20, 31"})
  void orthogonalizesAnyShapeWithoutTouchingItsMomentum(int rows, int columns) {
    int size = rows * columns;
    Parameter first = parameter(device, "first", DType.F32, new float[size], rows, columns);
    Parameter second = parameter(device, "second", DType.F32, new float[size], rows, columns);
    Optimizer optimizer = builderOf(MUON, first, second).build();
    first.gradient().copyFrom(gaussian(1, size));
    step(optimizer, second, gaussian(2, size));
    int seed = 1;
    for (Parameter parameter : List.of(first, second)) {
      float[] gradient = gaussian(seed++, size);
      Specification specification = new Specification(MUON, new float[size], columns);
      specification.step(gradient);
      assertThat(distance(weights(parameter), specification.weights()))
          .isLessThan(device.isCuda() ? 0.02 : 1e-3);
      assertClose(
          optimizer.state(parameter.name()).get("velocity").toFloatArray(),
          Arrays.stream(widen(gradient)).map(g -> 0.05 * g).toArray(),
          1e-7);
    }
  }

  static Stream<Arguments> layouts() {
    Muon stack = MUON.withReshape(Muon.Reshape.STACK);
    return Stream.of(
        Arguments.of(MUON, new long[] {6, 2, 3, 3}, 18, List.of(6)),
        Arguments.of(MUON.withReshape(Muon.Reshape.FILTER), new long[] {6, 4, 3}, 12, List.of(6)),
        Arguments.of(stack, new long[] {3, 9, 5}, 5, List.of(9, 9, 9)),
        Arguments.of(stack, new long[] {2, 2, 3, 7}, 7, List.of(3, 3, 3, 3)),
        Arguments.of(MUON.withSplit(9, 3, 3), new long[] {15, 7}, 7, List.of(9, 3, 3)),
        Arguments.of(MUON.withSplit(2), new long[] {40, 7}, 7, Collections.nCopies(20, 2)),
        Arguments.of(stack.withSplit(4, 1), new long[] {2, 5, 3}, 3, List.of(4, 1, 4, 1)));
  }

  @ParameterizedTest
  @MethodSource("layouts")
  void eachMatrixOfATensorMovesAsItWouldAlone(
      Muon rule, long[] shape, int columns, List<Integer> rows) {
    int size = columns * rows.stream().mapToInt(Integer::intValue).sum();
    for (UnaryOperator<Muon> option : List.<UnaryOperator<Muon>>of(r -> r, Muon::withNorMuon)) {
      Parameter whole = parameter(device, "w", DType.F32, new float[size], shape);
      Tensor flat = device.allocate(DType.F32, size);
      List<Parameter> parts = new ArrayList<>();
      long first = 0;
      for (int height : rows) {
        parts.add(
            new Parameter(
                "p" + first,
                flat.slice(first, height, columns),
                whole.gradient().slice(first, height, columns)));
        first += (long) height * columns;
      }
      Optimizer ofWhole = builderOf(option.apply(rule), whole).build();
      Optimizer ofParts = Optimizer.builder(device).add(option.apply(MUON), parts).build();
      for (int t = 1; t <= 2; t++) {
        step(ofWhole, whole, gaussian(t, size));
        ofParts.step();
      }
      assertThat(weights(whole)).isEqualTo(flat.toFloatArray()).doesNotContain(0);
    }
  }

  @Test
  void aShapeThatItCannotReadIsRefusedByName() {
    Parameter cube = parameter(device, "cube", DType.F32, new float[24], 2, 3, 4);
    assertThatThrownBy(builderOf(MUON, cube)::build)
        .hasMessageContainingAll("'cube'", "withReshape");
    assertThatThrownBy(builderOf(MUON.withReshape(Muon.Reshape.STACK).withSplit(2), cube)::build)
        .hasMessageContainingAll("'cube'", "[2] does not divide its 3 rows");
    Optimizer optimizer = builderOf(MUON.withReshape(Muon.Reshape.FILTER), cube).build();
    assertThatThrownBy(() -> optimizer.setRule(0, ((Muon) optimizer.rule(0)).withSplit(1)))
        .hasMessageContaining("split []");
  }

  /** The recording has PyTorch's distances from UVᵀ, and from its own iteration in float64. */
  @ParameterizedTest
  @CsvSource({"24, 96, 0", "24, 96, 1", "96, 24, 2", "32, 32, 1"})
  void isNoFurtherFromTheExactResultThanPyTorch(int rows, int columns, int power) {
    float[] gradient = new float[rows * columns];
    double[] polar = new double[gradient.length];
    for (int at = 0; at < gradient.length; at++) {
      double value = 0;
      for (int k = 0; k < Math.min(rows, columns); k++) {
        double term = cosine(at / columns, k, rows) * cosine(at % columns, k, columns);
        polar[at] -= term * MUON.rateAdjustment().factor(rows, columns);
        value += term * Math.pow(k + 1, -power);
      }
      gradient[at] = (float) value;
    }
    Specification exact = new Specification(MUON, new float[gradient.length], columns);
    exact.step(gradient);
    float[] ours = firstStep(MUON, gradient, rows, columns);
    float[] pyTorchs = Recording.floats("orthogonality-%d-%d-%d".formatted(rows, columns, power));
    assertThat(distance(ours, exact.weights())).isLessThan(pyTorchs[1]);
    // The iteration itself is inexact, and rounding may happen to push it the right way.
    assertThat(distance(ours, polar)).isLessThan(pyTorchs[0] + pyTorchs[1] / 2);
  }

  /** Eight steps take both back ends through a restart. */
  @Test
  void polarExpressTakesEverySingularValueToOne() {
    float[] x =
        firstStep(MUON.withPolarExpress().withNewtonSchulzSteps(8), gaussian(1, 12 * 40), 12, 40);
    for (int i = 0; i < 12; i++) {
      for (int j = 0; j < 12; j++) {
        double product = 0;
        for (int k = 0; k < 40; k++) {
          product += x[40 * i + k] * x[40 * j + k];
        }
        assertThat(product).isCloseTo(i == j ? 1 : 0, within(device.isCuda() ? 0.01 : 1e-4));
      }
    }
  }

  @ParameterizedTest
  @ValueSource(floats = {1e-4f, 1e9f, 1e37f})
  void theGradientsSizeDoesNotMatter(float scale) {
    float[] scaled = gaussian(1, 5 * 20);
    for (int i = 0; i < scaled.length; i++) {
      scaled[i] *= scale;
    }
    assertThat(
            distance(
                firstStep(MUON, scaled, 5, 20), widen(firstStep(MUON, gaussian(1, 100), 5, 20))))
        .isLessThan(device.isCuda() ? 0.02 : 1e-4);
  }

  @Test
  void norMuonEvensOutTheRowsAndKeepsTheNorm() {
    float[] plain = firstStep(MUON, gaussian(1, 30 * 4), 30, 4);
    double[] evened = widen(firstStep(MUON.withNorMuon(), gaussian(1, 30 * 4), 30, 4));
    for (int row = 0; row < 30; row++) {
      assertThat(Specification.norm(Arrays.copyOfRange(evened, 4 * row, 4 * row + 4)))
          .isCloseTo(Specification.norm(widen(plain)) / Math.sqrt(30), withinPercentage(0.2));
    }
    assertThat(firstStep(MUON.withNorMuon(), new float[12], 3, 4)).containsOnly(0);
  }

  @Test
  void newCoefficientsAndRowVariancesComeBackFromACheckpoint(@TempDir Path folder) {
    Muon built = MUON.withNorMuon().withReshape(Muon.Reshape.STACK);
    List<Optimizer> optimizers = new ArrayList<>();
    for (int i = 0; i < 2; i++) {
      Parameter parameter = parameter(device, "w", DType.F32, new float[30], 2, 3, 5);
      parameter.gradient().copyFrom(gaussian(1, 30));
      optimizers.add(builderOf(built, parameter).build());
    }
    optimizers.getFirst().setRule(0, built.withPolarExpress());
    optimizers.getFirst().step();
    optimizers.getFirst().save(folder.resolve("run"));
    optimizers.getLast().load(folder.resolve("run"));
    optimizers.forEach(Optimizer::step);
    assertThat(optimizers.getLast().rule(0)).isEqualTo(built.withPolarExpress());
    assertThat(optimizers.getLast().state("w").get("rowVariance").size()).isEqualTo(6);
    assertThat(snapshot(optimizers.getLast())).isEqualTo(snapshot(optimizers.getFirst()));
  }

  private float[] firstStep(Muon rule, float[] gradient, int rows, int columns) {
    Parameter parameter =
        parameter(device, "w", DType.F32, new float[gradient.length], rows, columns);
    try (Optimizer optimizer = builderOf(rule, parameter).build()) {
      step(optimizer, parameter, gradient);
    }
    return weights(parameter);
  }

  /** An entry of the orthogonal matrix of the DCT-IV. */
  private static double cosine(int i, int k, int n) {
    return Math.sqrt(2.0 / n) * Math.cos(Math.PI / n * (i + 0.5) * (k + 0.5));
  }

  /** Returns the distance as a share of the expected norm. */
  private static double distance(float[] actual, double[] expected) {
    double[] error = new double[actual.length];
    Arrays.setAll(error, i -> actual[i] - expected[i]);
    return Specification.norm(error) / Specification.norm(expected);
  }
}
