package dev.descent.internal.cuda.step;

import static dev.descent.contract.Fixtures.assertClose;
import static dev.descent.contract.Fixtures.bytes;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.snapshot;
import static dev.descent.contract.Fixtures.tensor;
import static dev.descent.contract.Fixtures.weights;
import static dev.descent.contract.Fixtures.widen;
import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.LossScaling;
import dev.descent.Muon;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.contract.RuleTable;
import dev.descent.contract.RuleTable.Row;
import dev.descent.internal.cuda.NeedsCuda;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Each rule runs in every type and storage on both back ends, with seeded random shapes,
 * alignments, stages and unusable gradients. {@code -Dseeds=20} tries 20 seeds for each, not one.
 */
@NeedsCuda
class RandomAgreementTest {
  private static final List<DType> TYPES = List.of(DType.F32, DType.BF16, DType.F16);
  private static final float[] EXTREMES = {Float.NaN, Float.NEGATIVE_INFINITY, 3e38f};

  /**
   * What a run leaves.
   *
   * @param exact all that is the same on both back ends, whatever the rule
   * @param snapshot the bits of the weights and the state
   */
  private record Outcome(
      List<Object> exact, Map<String, String> snapshot, Map<String, float[]> weights) {}

  static Stream<Arguments> dense() {
    return seeded(RuleTable.rows());
  }

  static Stream<Arguments> sparse() {
    return seeded(
        List.of(
            new Row("sgd", Rule.sgd(0.05)),
            new Row("adagrad", Rule.adagrad(0.05)),
            new Row("row-wise adagrad", Rule.adagrad(0.05).withRowWiseCache()),
            new Row("adam", Rule.adam(0.02))));
  }

  @ParameterizedTest
  @MethodSource("dense")
  void denseGradients(Row row, long seed) {
    compare(row.rule(), seed, false);
  }

  @ParameterizedTest
  @MethodSource("sparse")
  void sparseGradients(Row row, long seed) {
    compare(row.rule(), seed, true);
  }

  private static Stream<Arguments> seeded(List<Row> rows) {
    return IntStream.range(0, Integer.getInteger("seeds", 1))
        .boxed()
        .flatMap(i -> rows.stream().map(row -> Arguments.of(row, row.name().hashCode() + i)));
  }

  private static void compare(Rule rule, long seed, boolean isSparse) {
    Outcome cuda = new Trial(Device.cuda(0), rule, seed, isSparse).run();
    Outcome cpu = new Trial(Device.cpu(1), rule, seed, isSparse).run();
    assertThat(cuda.exact()).isEqualTo(cpu.exact());
    if (!rule.descriptor().needsWholeTensor()) {
      assertThat(cuda.snapshot()).isEqualTo(cpu.snapshot());
      return;
    }
    // Sums over a tensor run in another order. A last bit that differs can tip a 16- or 8-bit
    // rounding, so those get one step of slack.
    double tolerance = rule instanceof Muon ? MuonToleranceTest.TOLERANCE : 3e-7;
    cpu.weights()
        .forEach(
            (name, weights) ->
                assertClose(
                    Objects.requireNonNull(cuda.weights().get(name)),
                    widen(weights),
                    name.startsWith("F32 FULL") ? tolerance : 0x1p-7));
  }

  /** One run on one device. Its seed makes the same choices on each. */
  private record Trial(Device device, Rule rule, SplittableRandom random, boolean isSparse) {
    Trial(Device device, Rule rule, long seed, boolean isSparse) {
      this(device, rule, new SplittableRandom(seed), isSparse);
    }

    Outcome run() {
      try (device;
          Optimizer optimizer = addParameters(stages()).build()) {
        List<Object> exact = new ArrayList<>();
        for (int t = 1; t <= 3; t++) {
          for (Parameter parameter : optimizer.parameters()) {
            fill(Objects.requireNonNull(parameter.gradient()), t == 2);
          }
          try {
            optimizer.step();
            optimizer.synchronize();
          } catch (NonFiniteException e) {
            exact.add("Step " + t + " threw");
          }
          exact.add(optimizer.report().steps());
        }
        Map<String, float[]> weights = new LinkedHashMap<>();
        for (Parameter parameter : optimizer.parameters()) {
          weights.put(parameter.name(), weights(parameter));
          exact.add(Arrays.hashCode(bytes(Objects.requireNonNull(parameter.gradient()))));
        }
        return new Outcome(exact, snapshot(optimizer), weights);
      }
    }

    private Optimizer.Builder stages() {
      Optimizer.Builder builder = Optimizer.builder(device).seed(random.nextLong());
      sometimes(0.6, () -> builder.gradientScale(random.nextDouble(0.1, 2)));
      sometimes(0.6, () -> builder.clipValue(random.nextDouble(0.5, 2)));
      sometimes(0.6, () -> builder.schedule(Schedule.warmup(3)));
      sometimes(0.85, builder::zeroGradients);
      sometimes(0.1, () -> builder.lossScaling(LossScaling.dynamic().withInitialScale(2)));
      if (!isSparse) {
        sometimes(0.85, builder::measureParameters);
        sometimes(0.85, () -> builder.averageWeights(0.9));
      }
      return builder;
    }

    /**
     * Each format gets an aligned tensor with a whole chunk and a tail, and a small one anywhere.
     */
    private Optimizer.Builder addParameters(Optimizer.Builder builder) {
      for (Storage storage :
          isSparse ? List.of(Storage.FULL, Storage.BF16) : List.of(Storage.values())) {
        for (DType type : TYPES) {
          String name = type + " " + storage;
          int columns = random.nextInt(17, 48);
          Parameter aligned = parameter(name, type, 4200 / columns + 1, columns, 1);
          Parameter other =
              parameter(name + " view", type, random.nextInt(8, 17), 8 * random.nextInt(3, 6), 8);
          builder.add(rule, List.of(aligned, other), storage);
        }
      }
      return builder;
    }

    /** Each of its arrays starts some elements, fewer than {@code offsets}, into an allocation. */
    private Parameter parameter(String name, DType type, int rows, int columns, int offsets) {
      Tensor weight = matrix(type, rows, columns, offsets);
      weight.copyFrom(gaussian(random.nextLong(), rows * columns));
      DType gradientType = random.nextBoolean() ? type : DType.F32;
      if (!isSparse) {
        return new Parameter(name, weight, matrix(gradientType, rows, columns, offsets));
      }
      float[] indices = new float[random.nextInt(1, 2 * rows)];
      for (int i = 0; i < indices.length; i++) {
        indices[i] = random.nextInt(rows);
      }
      return Parameter.sparse(
          name,
          weight,
          tensor(device, random.nextBoolean() ? DType.I32 : DType.I64, indices),
          matrix(gradientType, indices.length, columns, offsets));
    }

    private Tensor matrix(DType type, long rows, long columns, int offsets) {
      int offset = random.nextInt(offsets);
      return device.allocate(type, offset + rows * columns).slice(offset, rows, columns);
    }

    private void fill(Tensor gradient, boolean hasExtremes) {
      float[] values = gaussian(random.nextLong(), (int) gradient.size());
      int start = random.nextInt(values.length);
      int end = Math.min(values.length, start + random.nextInt(80));
      Arrays.fill(values, start, end, random.nextBoolean() ? 0 : 1e-20f);
      // A huge value would drown the rest of a whole tensor's sum in its rounding.
      int kinds = rule.descriptor().needsWholeTensor() ? EXTREMES.length - 1 : EXTREMES.length;
      for (int i = 0; hasExtremes && i < 8; i++) {
        values[random.nextInt(values.length)] = EXTREMES[random.nextInt(kinds)];
      }
      gradient.copyFrom(values);
    }

    private void sometimes(double chance, Runnable choice) {
      if (random.nextDouble() < chance) {
        choice.run();
      }
    }
  }
}
