package dev.descent.contract;

import static dev.descent.contract.Fixtures.assertClose;
import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.bytes;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static dev.descent.contract.Fixtures.step;
import static dev.descent.contract.Fixtures.tensor;
import static dev.descent.contract.Fixtures.weights;
import static dev.descent.contract.Fixtures.widen;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.withinPercentage;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.ParameterReport;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Gradients that touch only some rows of a table. */
abstract class SparseContract extends Contract {
  private static final int HEIGHT = 300;

  @ParameterizedTest
  @CsvSource({"1, 5000, I64", "13, 700, I32", "64, 65, I64", "8, 1, I32"})
  void repeatedRowsAreSummedInOrderAndEqualADenseGradient(int width, int count, DType indexType) {
    for (Rule rule : List.of(Rule.sgd(0.1), Rule.adagrad(0.1).withInitialAccumulator(0.5))) {
      float[] start = gaussian(0, HEIGHT * width);
      Parameter dense = parameter(device, "w", DType.F32, start, HEIGHT, width);
      Optimizer ofDense = builderOf(rule, dense).clipValue(2).measureNorm().build();
      Optimizer ofSparse =
          builderOf(rule, table(DType.F32, start, width)).clipValue(2).measureNorm().build();
      for (int t = 1; t <= 3; t++) {
        int[] rows = new Random(t).ints((long) count * (t == 2 ? 2 : 1), 0, HEIGHT).toArray();
        float[] values = gaussian(t, rows.length * width);
        float[] summed = new float[start.length];
        for (int i = 0; i < values.length; i++) {
          summed[rows[i / width] * width + i % width] += values[i];
        }
        step(ofDense, dense, summed);
        ofSparse.setGradient(
            "w", indices(indexType, rows), tensor(device, DType.F32, values, rows.length, width));
        ofSparse.step();
        assertThat(snapshot(ofSparse)).isEqualTo(snapshot(ofDense));
        assertThat(ofSparse.report().gradientNorm())
            .isCloseTo(ofDense.report().gradientNorm(), withinPercentage(1e-4));
      }
    }
  }

  @Test
  void rowWiseAdaGradFollowsItsRecording() {
    Parameter table = table(DType.F32, Recording.floats("start"), 3);
    Rule rule = Rule.adagrad(0.05).withInitialAccumulator(0.1).withRowWiseCache();
    Optimizer optimizer = builderOf(rule, table).build();
    for (int t = 1; t <= RuleContract.STEPS; t++) {
      Tensor rows = tensor(device, DType.I64, Recording.floats("rows@" + t));
      optimizer.setGradient(
          "w", rows, tensor(device, DType.F32, Recording.floats("gradient@" + t), 5, 3));
      optimizer.step();
    }
    assertClose(
        weights(table), widen(Recording.floats("row-wise-adagrad")), RuleContract.TOLERANCE);
    assertThat(optimizer.state("w").get("rowCache").shape()).containsExactly(5);
  }

  /** The CPU takes 1,024 squares at a time. */
  @ParameterizedTest
  @CsvSource({
    "1, F32, FULL",
    "13, F16, FULL",
    "1024, BF16, FULL",
    "1027, BF16, BF16",
    "2051, F32, BF16"
  })
  void rowWiseAdaGradFollowsItsFormulaAndResumesOnTheCpuToTheSameBits(
      int width, DType type, Storage storage, @TempDir Path folder) {
    Optimizer optimizer = rowWise(device, width, type, storage);
    double[] expected = widen(weights(optimizer.parameters().getFirst()));
    double[] caches = new double[4];
    for (int t = 1; t <= 2; t++) {
      optimizer.save(folder.resolve("run"));
      stepRowWise(optimizer, t);
      float[] values = gaussian(t, 3 * width);
      for (int row : new int[] {1, 3}) {
        double[] g = new double[width];
        Arrays.setAll(
            g,
            i ->
                Math.clamp(
                    0.5 * (row == 1 ? values[width + i] : values[i] + values[2 * width + i]),
                    -1,
                    1));
        caches[row] += Arrays.stream(g).map(x -> x * x).sum() / width;
        for (int i = 0; i < width; i++) {
          expected[row * width + i] -= 0.1 * g[i] / (Math.sqrt(caches[row]) + 1e-10);
        }
      }
    }
    assertClose(
        weights(optimizer.parameters().getFirst()),
        expected,
        type == DType.F32 ? RuleContract.TOLERANCE : 0.02);
    assertClose(optimizer.state("w").get("rowCache").toFloatArray(), caches, 1e-6);
    try (Device cpu = Device.cpu(1)) {
      Optimizer resumed = rowWise(cpu, width, type, storage);
      resumed.load(folder.resolve("run"));
      stepRowWise(resumed, 2);
      assertThat(snapshot(resumed)).isEqualTo(snapshot(optimizer));
    }
  }

  @Test
  void aRowsCacheLeavesOutANanAndNeverOverflows() {
    Parameter table = table(DType.F32, new float[4], 2);
    Optimizer optimizer = builderOf(Rule.adagrad(1).withRowWiseCache(), table).build();
    float[] values = {Float.NaN, 2, 3e19f, 1};
    optimizer.setGradient(
        "w", indices(DType.I32, new int[] {0, 1}), tensor(device, DType.F32, values, 2, 2));
    assertThatThrownBy(
            () -> {
              optimizer.step();
              optimizer.synchronize();
            })
        .isInstanceOf(NonFiniteException.class);
    assertThat(optimizer.state("w").get("rowCache").toFloatArray()).containsExactly(2, 0);
    assertClose(weights(table), new double[] {0, -Math.sqrt(2), 0, 0}, 1e-6);
  }

  @Test
  void rowWiseAdaGradRefusesADenseGradient() {
    Rule rule = Rule.adagrad(1).withRowWiseCache();
    Parameter dense = parameter(device, "w", DType.F32, new float[4], 2, 2);
    assertThatThrownBy(() -> builderOf(rule, dense).build())
        .hasMessageContainingAll("'w'", "row-wise");
    Optimizer waiting = builderOf(rule, new Parameter("w", dense.weight(), null)).build();
    assertThatThrownBy(() -> waiting.setGradient("w", dense.gradient()))
        .hasMessageContainingAll("'w'", "row-wise");
  }

  private static Optimizer rowWise(Device device, int width, DType type, Storage storage) {
    Parameter table =
        Parameter.sparse(
            "w",
            tensor(device, type, gaussian(0, 4 * width), 4, width),
            tensor(device, DType.I32, new float[] {3, 1, 3}),
            device.allocate(DType.F32, 3, width));
    return Optimizer.builder(device)
        .add(Rule.adagrad(0.1).withRowWiseCache(), List.of(table), storage)
        .gradientScale(0.5)
        .clipValue(1)
        .build();
  }

  private static void stepRowWise(Optimizer optimizer, int seed) {
    Tensor values = optimizer.parameters().getFirst().gradient();
    values.copyFrom(gaussian(seed, (int) values.size()));
    optimizer.step();
  }

  @Test
  void lazyAdamFollowsPyTorchsSparseAdam() {
    Parameter table = table(DType.F32, Recording.floats("start"), 3);
    Optimizer optimizer = builderOf(Rule.adam(0.02).withEpsilon(0.01), table).build();
    for (int t = 1; t <= RuleContract.STEPS; t++) {
      Tensor rows = tensor(device, DType.I64, Recording.floats("rows@" + t));
      optimizer.setGradient(
          "w", rows, tensor(device, DType.F32, Recording.floats("gradient@" + t), 5, 3));
      optimizer.step();
    }
    assertClose(weights(table), widen(Recording.floats("sparse-adam")), RuleContract.TOLERANCE);
  }

  @ParameterizedTest
  @CsvSource({"BF16, FULL", "F16, FULL", "BF16, BF16", "F32, BF16"})
  void touchedRowsEqualTheDenseStepInEveryFormatAndValuesAreZeroed(DType type, Storage storage) {
    float[] start = gaussian(0, HEIGHT * 20);
    Parameter dense = parameter(device, "w", type, start, HEIGHT, 20);
    Optimizer ofDense = builderOf(Rule.adagrad(0.1), dense).storage(storage).build();
    Optimizer ofSparse =
        builderOf(Rule.adagrad(0.1), table(type, start, 20))
            .storage(storage)
            .zeroGradients()
            .build();
    Tensor values = tensor(device, type, gaussian(1, 40), 2, 20);
    dense.gradient().slice(7 * 20, 40).copyFrom(gaussian(1, 40));
    ofSparse.setGradient("w", indices(DType.I32, 7, 8), values);
    ofDense.step();
    ofSparse.step();
    assertThat(weights(ofSparse.parameters().getFirst())).containsExactly(weights(dense));
    assertThat(bytes(ofSparse.state("w").get("cache").slice(7 * 20, 40)))
        .isEqualTo(bytes(ofDense.state("w").get("cache").slice(7 * 20, 40)));
    assertThat(values.toFloatArray()).containsOnly(0);
  }

  @ParameterizedTest
  @ValueSource(longs = {-1, HEIGHT, 1L << 32})
  void anIndexOutOfRangeChangesNothingAndThrows(long index) {
    Parameter other = vector("other", 1);
    Optimizer optimizer =
        builderOf(Rule.adam(1), table(DType.F32, new float[HEIGHT], 1), other)
            .zeroGradients()
            .build();
    Tensor rows = tensor(device, DType.I64, new float[] {3, (float) index});
    Tensor values = tensor(device, DType.F32, new float[] {1, 1}, 2, 1);
    optimizer.setGradient("w", rows, values);
    Map<String, String> before = snapshot(optimizer);
    assertThatThrownBy(
            () -> {
              step(optimizer, other, 1);
              optimizer.synchronize();
            })
        .isInstanceOf(IndexOutOfBoundsException.class)
        .hasMessageContainingAll("'w'", "0 to 299");
    assertThat(snapshot(optimizer)).isEqualTo(before);
    rows.copyFrom(new float[] {3, 4});
    optimizer.step();
    assertThat(optimizer.report().steps()).isOne();
    assertClose(
        optimizer.parameters().getFirst().weight().slice(2, 3).toFloatArray(),
        new double[] {0, -1, -1},
        1e-5);
  }

  @Test
  void aNonFiniteRowIsGuardedAndAnAbsentGradientLeavesTheNorm() {
    Optimizer optimizer =
        builderOf(Rule.sgd(1), table(DType.F32, new float[HEIGHT], 1)).measureNorm().build();
    optimizer.setGradient(
        "w", indices(DType.I32, 1, 1), tensor(device, DType.F32, new float[] {3e38f, 3e38f}, 2, 1));
    optimizer.step();
    assertThat(optimizer.report().skipped()).isTrue();
    optimizer.setGradient("w", null);
    optimizer.step();
    assertThat(optimizer.report().gradientNorm()).isZero();
    assertThat(optimizer.stepCount("w")).isZero();
    Optimizer unmeasured = builderOf(Rule.sgd(1), table(DType.F32, new float[HEIGHT], 1)).build();
    unmeasured.setGradient(
        "w", indices(DType.I32, 1), tensor(device, DType.F32, new float[] {Float.NaN}, 1, 1));
    assertThatThrownBy(
            () -> {
              unmeasured.step();
              unmeasured.synchronize();
            })
        .isInstanceOf(NonFiniteException.class);
  }

  @Test
  void aBadIndexMakesEveryRankSkipAndAFailedHookKeepsTheValues() {
    List<Double> norms = new ArrayList<>();
    Optimizer optimizer =
        builderOf(Rule.sgd(1), table(DType.F32, new float[HEIGHT], 1))
            .zeroGradients()
            .reduceNorm(
                (norm, _) -> {
                  norms.add(norm.toDoubleArray()[0]);
                  if (norms.size() == 1) {
                    throw new UnsupportedOperationException("The link is down");
                  }
                })
            .build();
    Tensor values = tensor(device, DType.F32, new float[] {3}, 1, 1);
    optimizer.setGradient("w", indices(DType.I32, 1), values);
    assertThatThrownBy(optimizer::step).hasMessage("The link is down");
    assertThat(values.toFloatArray()).containsExactly(3);
    optimizer.setGradient("w", indices(DType.I32, HEIGHT), values);
    assertThatThrownBy(
            () -> {
              optimizer.step();
              optimizer.synchronize();
            })
        .isInstanceOf(IndexOutOfBoundsException.class);
    assertThat(norms).containsExactly(9.0, Double.NaN);
    assertThat(optimizer.report().skipped()).isTrue();
  }

  @Test
  void combinationsThatMakeNoSenseAreRefusedWhenBuilt() {
    Parameter table = table(DType.F32, new float[HEIGHT], 1);
    InputContract.assertRefused(
        () -> builderOf(Rule.momentum(1), table).build(), "'w'", "Momentum");
    InputContract.assertRefused(
        () -> builderOf(Rule.adam(1).withAmsGrad(), table).build(), "AMSGrad");
    InputContract.assertRefused(() -> builderOf(Rule.adamW(1), table).build(), "weight decay");
    InputContract.assertRefused(
        () -> builderOf(Rule.sgd(1), table).averageWeights(0.9).build(), "averaging");
    InputContract.assertRefused(
        () -> builderOf(Rule.adam(1), table).storage(Storage.COMPACT).build(), "compact");
    Optimizer optimizer = builderOf(Rule.sgd(1), table, vector("dense", 1)).build();
    Tensor one = device.allocate(DType.F32, 1, 1);
    InputContract.assertRefused(() -> optimizer.setGradient("w", one), "row indices");
    InputContract.assertRefused(
        () -> optimizer.setGradient("dense", indices(DType.I32, 0), one), "dense");
    InputContract.assertRefused(
        () -> optimizer.setGradient("w", indices(DType.I32, 0, 1), one), "[2, 1]");
    InputContract.assertRefused(
        () -> optimizer.setGradient("w", indices(DType.F32, 0), one), "I32 or I64");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void theDenseParametersBesideATableAreAveragedAndMeasured(boolean knownToBeSparse) {
    Parameter table = table(DType.F32, new float[2], 1);
    Parameter dense = vector("dense", 0);
    Parameter atFirst = knownToBeSparse ? table : new Parameter("w", table.weight(), null);
    Optimizer optimizer =
        builderOf(Rule.sgd(1), atFirst, dense).averageWeights(0.5).measureParameters().build();
    optimizer.replace(List.of(table));
    optimizer.setGradient(
        "w", indices(DType.I32, 1), tensor(device, DType.F32, new float[] {4}, 1, 1));
    Fixtures.step(optimizer, dense, 2);
    assertThat(optimizer.parameterReports()).containsExactly(new ParameterReport("dense", 2, 0, 2));
    assertThat(optimizer.state("w")).isEmpty();
    optimizer.swapInAverage();
    assertThat(dense.weight().toFloatArray()).containsExactly(-1);
    assertThat(table.weight().toFloatArray()).containsExactly(0, -4);
    optimizer.swapOutAverage();
    Parameter nowDense = new Parameter("w", table.weight(), device.allocate(DType.F32, 2, 1));
    InputContract.assertRefused(() -> optimizer.replace(List.of(nowDense)), "'w'", "no average");
  }

  @Test
  void aTableStaysSparseWhenItIsReplacedWithoutAGradient() {
    Parameter table = table(DType.F32, new float[2], 1);
    Optimizer optimizer = builderOf(Rule.sgd(1), table).build();
    optimizer.setGradient("w", null);
    optimizer.replace(optimizer.parameters());
    optimizer.setGradient(
        "w", indices(DType.I32, 1), tensor(device, DType.F32, new float[] {4}, 1, 1));
    optimizer.step();
    assertThat(table.weight().toFloatArray()).containsExactly(0, -4);
  }

  private Parameter table(DType type, float[] weights, int width) {
    Tensor table = tensor(device, type, weights, weights.length / width, width);
    return Parameter.sparse(
        "w", table, device.allocate(DType.I64, 0), device.allocate(type, 0, width));
  }

  private Tensor indices(DType type, int... rows) {
    Tensor tensor = device.allocate(type, rows.length);
    tensor.copyFrom(Arrays.stream(rows).asDoubleStream().toArray());
    return tensor;
  }
}
