package dev.descent;

import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.tensor;
import static dev.descent.contract.Fixtures.weights;
import static org.assertj.core.api.Assertions.within;

import dev.descent.contract.RuleTable;
import dev.descent.contract.RuleTable.Row;
import dev.descent.internal.rules.Rules;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.assertj.core.api.SoftAssertions;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Long runs in reduced storage beside the same runs in fp32. They are too long for the emulator,
 * and CUDA gives the same bits.
 */
class StorageAccuracyTest {
  private static final int SIZE = 4096;
  private static final int STEPS = 3000;
  private static final float[] NOISE = gaussian(1, 1 << 18);
  private static final List<Storage> REDUCED = List.of(Storage.BF16, Storage.COMPACT);

  /** Gradients of a fixed size for each element. The large ones are at multiples of 32. */
  private enum Pattern {
    GAUSSIAN,
    LOG_NORMAL,
    PARTLY_ZERO,
    OUTLIERS_100,
    OUTLIERS_10000,
    /** As {@link #GAUSSIAN}, with outliers of 10,000 in one step. */
    SPIKE,
    STEADY,
    STEADY_OUTLIERS_100,
    STEADY_OUTLIERS_10000;

    static final List<Pattern> OF_EACH_KIND =
        List.of(GAUSSIAN, LOG_NORMAL, PARTLY_ZERO, OUTLIERS_10000, SPIKE, STEADY_OUTLIERS_10000);

    boolean isSteady() {
      return this == STEADY || this == STEADY_OUTLIERS_100 || this == STEADY_OUTLIERS_10000;
    }

    float[] sizes() {
      float[] sizes = new float[SIZE];
      for (int i = 0; i < SIZE; i++) {
        sizes[i] = (float) (0.01 * size(i));
      }
      return sizes;
    }

    void addSpike(int step, float[] gradient) {
      for (int i = 0; this == SPIKE && step == 100 && i < SIZE; i += 32) {
        gradient[i] = 10_000 * 0.01f;
      }
    }

    private double size(int i) {
      return switch (this) {
        case GAUSSIAN, SPIKE -> 1;
        case LOG_NORMAL -> Math.exp(1.5 * NOISE[i]);
        case PARTLY_ZERO -> i % 3 == 0 ? 0 : 1;
        case STEADY -> NOISE[i];
        case OUTLIERS_100, STEADY_OUTLIERS_100 -> i % 32 == 0 ? 100 : 1;
        case OUTLIERS_10000, STEADY_OUTLIERS_10000 -> i % 32 == 0 ? 10_000 : 1;
      };
    }
  }

  private final Device device = Device.cpu(1);
  private final float[] start = gaussian(0, SIZE);

  @AfterEach
  void closeDevice() {
    device.close();
  }

  /** Each rule with each of its sets of states, unless all of them stay in fp32. */
  private static Stream<Row> rules() {
    Set<Object> seen = new HashSet<>();
    return RuleTable.rows().stream()
        .filter(
            row ->
                Rules.spec(row.rule()).states().stream()
                    .anyMatch(state -> state.narrowest() != Storage.FULL))
        .filter(row -> seen.add(List.of(row.rule().name(), row.rule().descriptor().states())));
  }

  /** These rules normalize away a gradient's size, so a tiny difference can flip a whole step. */
  private static boolean isChaotic(Row row) {
    return row.rule() instanceof Lion || row.rule() instanceof Muon;
  }

  static Stream<Row> smoothRules() {
    return rules().filter(row -> !isChaotic(row));
  }

  static Stream<Row> chaoticRules() {
    return rules().filter(StorageAccuracyTest::isChaotic);
  }

  @ParameterizedTest
  @MethodSource("smoothRules")
  void theWeightsFollowThoseOfFp32(Row row) {
    // LAMB's steps grow with the weights, so at the table's rate they would grow without bound.
    Rule rule = row.rule() instanceof Lamb lamb ? lamb.withLearningRate(1e-4) : row.rule();
    assertFollows(rule, DType.F32, REDUCED);
  }

  @Test
  void soDoTheCorrectedWeightsOfABf16Model() {
    assertFollows(Rule.adamW(0.02), DType.BF16, List.of(Storage.COMPACT));
  }

  @ParameterizedTest
  @MethodSource("chaoticRules")
  void theLossFollowsThatOfFp32(Row row) {
    SoftAssertions softly = new SoftAssertions();
    for (Pattern pattern : Pattern.OF_EACH_KIND) {
      double full = finalLoss(row.rule(), Storage.FULL, pattern);
      // Without noise the loss falls from 4,096 to about 1e-5, where its value is a matter of
      // chance.
      double allowance = Math.max(0.05 * full, 1e-4);
      for (Storage storage : REDUCED) {
        softly
            .assertThat(finalLoss(row.rule(), storage, pattern))
            .as("%s in %s", pattern, storage)
            .isCloseTo(full, within(allowance));
      }
    }
    softly.assertAll();
  }

  private void assertFollows(Rule rule, DType type, List<Storage> storages) {
    SoftAssertions softly = new SoftAssertions();
    for (Pattern pattern : Pattern.values()) {
      Map<Storage, double[]> moves = train(rule, type, storages, pattern);
      double[] full = moves.get(Storage.FULL);
      for (Storage storage : storages) {
        double[] moved = moves.get(storage);
        softly
            .assertThat(Math.sqrt(sum(i -> square(moved[i] - full[i])) / sum(i -> square(full[i]))))
            .as("the error on %s in %s", pattern, storage)
            .isLessThan(pattern == Pattern.GAUSSIAN ? 0.03 : 0.2);
        softly
            .assertThat(neighboursMove(moved) / neighboursMove(full))
            .as("the neighbours' move on %s in %s", pattern, storage)
            .isBetween(0.95, 1.05);
      }
    }
    softly.assertAll();
  }

  /** Returns how far each weight has moved, in FULL and in the other storages. */
  private Map<Storage, double[]> train(
      Rule rule, DType type, List<Storage> storages, Pattern pattern) {
    Tensor gradient = device.allocate(DType.F32, SIZE);
    Map<Storage, Parameter> parameters = new EnumMap<>(Storage.class);
    List<Optimizer> optimizers = new ArrayList<>();
    for (Storage storage : Stream.concat(Stream.of(Storage.FULL), storages.stream()).toList()) {
      Parameter parameter = new Parameter("w", tensor(device, type, start), gradient);
      parameters.put(storage, parameter);
      optimizers.add(Optimizer.builder(device).add(rule, List.of(parameter), storage).build());
    }
    float[] first = weights(parameters.get(Storage.FULL));
    float[] sizes = pattern.sizes();
    float[] values = sizes.clone();
    SplittableRandom random = new SplittableRandom(2);
    for (int t = 0; t < STEPS; t++) {
      int offset = random.nextInt(NOISE.length - SIZE);
      for (int i = 0; !pattern.isSteady() && i < SIZE; i++) {
        values[i] = sizes[i] * NOISE[offset + i];
      }
      pattern.addSpike(t, values);
      gradient.copyFrom(values);
      optimizers.forEach(Optimizer::step);
    }
    optimizers.forEach(Optimizer::close);
    Map<Storage, double[]> moves = new EnumMap<>(Storage.class);
    parameters.forEach(
        (storage, parameter) -> {
          float[] last = weights(parameter);
          moves.put(storage, new double[SIZE]);
          Arrays.setAll(moves.get(storage), i -> (double) last[i] - first[i]);
        });
    return moves;
  }

  /**
   * Minimizes Σ aᵢwᵢ², with the pattern's sizes as a, and with noise unless it is steady. Returns Σ
   * wᵢ² over the elements that have a gradient, so the small ones count as much as the large.
   */
  private double finalLoss(Rule rule, Storage storage, Pattern pattern) {
    int steps = 2000;
    Parameter parameter =
        new Parameter(
            "w", tensor(device, DType.F32, start, 8, 512), device.allocate(DType.F32, 8, 512));
    float[] sizes = pattern.sizes();
    SplittableRandom random = new SplittableRandom(2);
    try (Optimizer optimizer =
        Optimizer.builder(device)
            .add(rule, List.of(parameter), storage)
            .schedule(Schedule.cosine(steps, 0.1))
            .build()) {
      for (int t = 0; t < steps; t++) {
        float[] gradient = weights(parameter);
        int offset = random.nextInt(NOISE.length - SIZE);
        for (int i = 0; i < SIZE; i++) {
          float noise = pattern.isSteady() ? 0 : NOISE[offset + i];
          gradient[i] = Math.abs(sizes[i]) * (gradient[i] + noise);
        }
        pattern.addSpike(t, gradient);
        parameter.gradient().copyFrom(gradient);
        optimizer.step();
      }
    }
    float[] last = weights(parameter);
    return sum(i -> sizes[i] == 0 ? 0 : square(last[i]));
  }

  private static double neighboursMove(double[] moves) {
    return sum(i -> i % 32 == 0 ? 0 : Math.abs(moves[i]));
  }

  private static double sum(IntToDoubleFunction term) {
    return IntStream.range(0, SIZE).mapToDouble(term).sum();
  }

  private static double square(double x) {
    return x * x;
  }
}
