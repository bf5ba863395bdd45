package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.function.ToDoubleFunction;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Generated fits with known answers. {@code -Ddescent.seeds=1000} runs more of them, and {@code
 * -Ddescent.firstSeed} others.
 */
class CurveFamilyTest {
  private static final long FIRST_SEED = Long.getLong("descent.firstSeed", 10_000);
  private static final int SEEDS = Integer.getInteger("descent.seeds", 20);

  static Stream<Arguments> families() {
    return Stream.of(CurveFamily.values())
        .flatMap(family -> Stream.of(Arguments.of(family, true), Arguments.of(family, false)));
  }

  @ParameterizedTest
  @MethodSource("families")
  void aConvergedFitIsTheMinimumAndHasItsStandardErrors(CurveFamily family, boolean withJacobian) {
    int converged = 0;
    for (long seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
      CurveFamily.Fit fit = family.generate(seed);
      LeastSquares problem = fit.problem(withJacobian).withMaxIterations(1_000);
      Result result = problem.minimize(fit.start);
      if (result.converged()) {
        converged++;
        assertThat(fit.squares(result.x()))
            .as("seed %d: %s", seed, result)
            .isLessThan(fit.squares(fit.minimum()) * (1 + 1e-6 + 1e3 * fit.noise));
        double[] errors = problem.covariance(result.x()).standardErrors();
        double[] expected = fit.standardErrors(result.x());
        for (int j = 0; j < errors.length; j++) {
          assertThat(errors[j]).as("seed %d", seed).isCloseTo(expected[j], withinPercentage(1));
        }
      }
    }
    // On a plateau an exact Jacobian asks for an enormous step, which goes the wrong way by chance.
    double share = family == CurveFamily.SATURATION_FROM_FAR && withJacobian ? 0.3 : 0.9;
    assertThat(converged).isGreaterThanOrEqualTo((int) (share * SEEDS));
  }

  /** Only a combination of the first two variables matters. */
  @ParameterizedTest
  @ValueSource(strings = {"sum", "product", "ratio"})
  void aRedundantVariableIsFittedButHasNoStandardError(String combination) {
    ToDoubleFunction<double[]> rate =
        switch (combination) {
          case "sum" -> b -> b[0] + 3 * b[1];
          case "product" -> b -> b[0] * b[1];
          default -> b -> b[0] / b[1];
        };
    for (long seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
      CurveFamily.Fit fit = CurveFamily.SATURATION_FROM_ONES.generate(seed);
      Residuals residuals =
          (b, r) ->
              Arrays.setAll(
                  r, i -> -b[2] * Math.expm1(-rate.applyAsDouble(b) * fit.t[i]) - fit.y[i]);
      LeastSquares problem = LeastSquares.of(fit.t.length, residuals);
      Result result = problem.minimize(new double[] {0.1, 0.2, fit.truth[0] / 2});
      assertThat(result.converged()).as("seed %d: %s", seed, result).isTrue();
      assertThat(result.value()).isCloseTo(fit.squares(fit.minimum()), withinPercentage(1e-5));
      assertThatIllegalArgumentException()
          .isThrownBy(() -> problem.covariance(result.x()))
          .withMessageMatching(".*variable [01]");
    }
  }

  /** A convex problem is at its minimum where the gradient is 0, or points out of the box. */
  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aBoundedLinearFitMeetsTheOptimalityConditions(boolean withJacobian) {
    for (long seed = FIRST_SEED; seed < FIRST_SEED + 3L * SEEDS; seed++) {
      SplittableRandom random = new SplittableRandom(seed);
      int n = random.nextInt(1, 14);
      int m = random.nextInt(1, 30);
      double[] a = random.doubles((long) m * n, -0.2, 1).toArray();
      double[] y = random.doubles(m, -3, 3).toArray();
      double[] lower = Mgh.series(n, _ -> random.nextInt(4) == 0 ? Double.NEGATIVE_INFINITY : 0);
      double[] upper = Mgh.series(n, _ -> random.nextInt(8) * 0.25);
      Residuals residuals =
          (x, r) -> {
            Arrays.setAll(r, i -> -y[i]);
            for (int k = 0; k < a.length; k++) {
              if (!(x[k % n] >= lower[k % n] && x[k % n] <= upper[k % n])) {
                throw new AssertionError("Evaluated outside the bounds");
              }
              r[k / n] += a[k] * x[k % n];
            }
          };
      LeastSquares problem = LeastSquares.of(m, residuals).withBounds(lower, upper);
      if (withJacobian) {
        problem = problem.withJacobian((_, out) -> System.arraycopy(a, 0, out, 0, a.length));
      }
      Result result = problem.minimize(random.doubles(n, -1, 2).toArray());
      assertThat(result.converged()).as("seed %d: %s", seed, result).isTrue();
      double[] x = result.x();
      double[] r = new double[m];
      residuals.evaluate(x, r);
      for (int j = 0; j < n; j++) {
        double gradient = 0;
        for (int i = 0; i < m; i++) {
          gradient += a[i * n + j] * r[i];
        }
        assertThat(Math.clamp(x[j] - gradient, lower[j], upper[j]))
            .as("seed %d: %s", seed, result)
            .isCloseTo(x[j], within(1e-5));
      }
    }
  }

  static Stream<Loss> losses() {
    return Stream.of(Loss.huber(1.3), Loss.softL1(1), Loss.cauchy(2.4));
  }

  /** A tenth of the errors are thirty times as large as the rest. */
  @ParameterizedTest
  @MethodSource("losses")
  void aRobustStandardErrorIsTheScatterOfRepeatedFits(Loss loss) {
    SplittableRandom random = new SplittableRandom(1);
    int fits = 3_000;
    double scatter = 0;
    double reported = 0;
    for (int fit = 0; fit < fits; fit++) {
      double[] y = Mgh.series(60, _ -> random.nextGaussian() * (random.nextInt(10) == 0 ? 30 : 1));
      LeastSquares line =
          LeastSquares.of(y.length, (b, r) -> Arrays.setAll(r, i -> b[0] + b[1] * i - y[i]))
              .withJacobian((_, out) -> Arrays.setAll(out, k -> k % 2 == 0 ? 1 : k >> 1))
              .withLoss(loss);
      Result result = line.minimize(new double[2]);
      assertThat(result.converged()).as("%s", result).isTrue();
      scatter += Math.pow(result.x()[1], 2);
      reported += line.covariance(result.x()).matrix()[1][1];
    }
    assertThat(Math.sqrt(reported)).isCloseTo(Math.sqrt(scatter), withinPercentage(5));
  }

  @Test
  void aDecayWithAnOffsetIsFoundFromOnes() {
    double[] y = Mgh.series(37, i -> 190 * Math.exp(-0.76 * i / 9) + 12 + Math.sin(7 * i));
    LeastSquares problem =
        LeastSquares.of(
            y.length,
            (b, r) -> Arrays.setAll(r, i -> b[0] * Math.exp(-b[1] * i / 9) + b[2] - y[i]));
    Result result = problem.minimize(new double[] {1, 1, 1});
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThat(result.value()).isCloseTo(17.3616, within(1e-4));
    // With a negative rate the best curve is a straight line, which lies at infinity.
    assertThat(problem.minimize(new double[] {-100, -0.1, 200}).status()).isEqualTo(Status.PLATEAU);
  }
}
