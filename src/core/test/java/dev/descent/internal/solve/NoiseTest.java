package dev.descent.internal.solve;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.function.DoubleUnaryOperator;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The measured noise, and the differences that are sized by it. */
class NoiseTest {
  @ParameterizedTest
  @ValueSource(doubles = {1e-13, 1e-8, 1e-3})
  void findsTheStandardDeviationOfAddedNoise(double deviation) {
    SplittableRandom random = new SplittableRandom(1);
    double[] estimates =
        IntStream.range(0, 100)
            .mapToDouble(_ -> noise(t -> Math.exp(1e-5 * t) + deviation * random.nextGaussian()))
            .sorted()
            .toArray();
    assertThat(estimates[50] / deviation).isBetween(0.7, 1.5);
    assertThat(estimates[3] / deviation).isGreaterThan(1 / Noise.MARGIN);
    assertThat(estimates[99] / deviation).isLessThan(Noise.MARGIN);
  }

  @ParameterizedTest
  @ValueSource(doubles = {1e-15, 1e-9, 1e-5, 1e-2})
  void findsTheRoundingOfEitherPrecisionFromAnySpacing(double spacing) {
    assertThat(noise(t -> (float) Math.exp(0.3 + spacing * t) / 0.3)).isBetween(2e-8, 5e-7);
    assertThat(noise(t -> Math.exp(0.3 + spacing * t) / 0.3)).isBetween(4e-17, 4e-15);
  }

  @Test
  void looksOnTheOtherSideAtTheEdgeOfTheDomain() {
    assertThat(noise(t -> t > 0 ? Double.NaN : (float) Math.exp(0.3 + 1e-5 * t)))
        .isBetween(6e-9, 2e-7);
    assertThat(noise(t -> t == 0 ? 1 : Double.NaN)).isZero();
    assertThat(noise(_ -> 1)).isZero();
  }

  @ParameterizedTest
  @ValueSource(doubles = {0, 1e-300, 1e-30, 1e-17, 1, 4.7e14})
  void aJacobianDependsOnNeitherTheSizeOfXNorThePrecisionOfTheResults(double x) {
    for (boolean fp32 : new boolean[] {false, true}) {
      for (boolean precise : new boolean[] {false, true}) {
        Differences.Function peak =
            (b, out) ->
                Arrays.setAll(
                    out,
                    i -> {
                      double u = (b[0] - x) / 1e5 + i - 2;
                      return (fp32 ? (float) (1 / (1 + u * u)) : 1 / (1 + u * u)) / 0.3;
                    });
        double[] values = new double[5];
        peak.evaluate(new double[] {x}, values);
        double[] column = new double[5];
        new Differences(peak, 1, 5, Constraints.NONE, new EvaluationCounter(1_000))
            .jacobian(new double[] {x}, values, column, precise);
        Arrays.setAll(column, i -> column[i] * 1e5 * 0.3);
        assertThat(column)
            .as("fp32 %s, precise %s", fp32, precise)
            .containsExactly(
                new double[] {0.16, 0.5, 0, -0.5, -0.16},
                within(fp32 ? 2e-2 : precise ? 1e-7 : 1e-5));
      }
    }
  }

  private static double noise(DoubleUnaryOperator function) {
    return Noise.along(
        (t, out) -> out[0] = function.applyAsDouble(t), new double[] {function.applyAsDouble(0)});
  }
}
