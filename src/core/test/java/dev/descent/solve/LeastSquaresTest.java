package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;
import static org.assertj.core.api.Assumptions.assumeThat;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Levenberg-Marquardt, and both kinds of covariance. */
class LeastSquaresTest {
  private static final int ROWS = 30;
  private static final double[] T = Mgh.series(ROWS, i -> 1.7e9 + 3_600 * i);
  private static final double[] Y = Mgh.series(ROWS, i -> 20 + 0.5 * i + Math.sin(i * i));

  private static final LeastSquares LINE =
      LeastSquares.of(ROWS, (b, r) -> Arrays.setAll(r, i -> b[0] + b[1] * T[i] - Y[i]));

  private static final LeastSquares ROSENBROCK =
      LeastSquares.of(
          2,
          (x, r) -> {
            r[0] = 10 * (x[1] - x[0] * x[0]);
            r[1] = 1 - x[0];
          });

  /** The textbook's formulas for a line, on centered times. */
  private record Line(double slope, double squares, double spread) {
    static final double MEAN = (T[0] + T[ROWS - 1]) / 2;

    static Line fit() {
      double meanY = sum(Y) / ROWS;
      double spread = sum(Mgh.series(ROWS, i -> Math.pow(T[i] - MEAN, 2)));
      double slope = sum(Mgh.series(ROWS, i -> (T[i] - MEAN) * Y[i])) / spread;
      double squares =
          sum(Mgh.series(ROWS, i -> Math.pow(meanY + slope * (T[i] - MEAN) - Y[i], 2)));
      return new Line(slope, squares, spread);
    }

    void check(Covariance covariance, double variance) {
      double[] errors = covariance.standardErrors();
      double intercept = Math.sqrt(variance * (1.0 / ROWS + MEAN * MEAN / spread));
      assertThat(errors[0]).isCloseTo(intercept, withinPercentage(0.01));
      assertThat(errors[1]).isCloseTo(Math.sqrt(variance / spread), withinPercentage(0.01));
      assertThat(covariance.matrix()[0][1])
          .isCloseTo(-variance * MEAN / spread, withinPercentage(0.02));
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void fitsALineToTimestampsWithTheTextbooksErrors(boolean exact) {
    Jacobian jacobian = (_, matrix) -> Arrays.setAll(matrix, k -> k % 2 == 0 ? 1 : T[k / 2]);
    LeastSquares problem = exact ? LINE.withJacobian(jacobian) : LINE;
    Result result = problem.minimize(new double[2]);
    Line line = Line.fit();
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThat(result.x()[1]).isCloseTo(line.slope, withinPercentage(1e-5));
    assertThat(result.value()).isCloseTo(line.squares, withinPercentage(1e-7));
    line.check(problem.covariance(result.x()), line.squares / (ROWS - 2));
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aLikelihoodsCovarianceIsTheInverseOfItsHessian(boolean exact) {
    Objective gaussian =
        (b, gradient) -> {
          double[] errors = Mgh.series(ROWS, i -> b[0] + b[1] * T[i] - Y[i]);
          gradient[0] = sum(errors) / 4;
          gradient[1] = sum(Mgh.series(ROWS, i -> errors[i] * T[i])) / 4;
          return sum(Mgh.series(ROWS, i -> errors[i] * errors[i])) / 8;
        };
    Objective objective =
        exact ? gaussian : Objective.numeric(b -> gaussian.evaluate(b, new double[2]));
    Line.fit().check(Covariance.of(objective, LINE.minimize(new double[2]).x()), 4);
  }

  /** The columns' differences are enough for the first offset, and too coarse for the last. */
  @ParameterizedTest
  @ValueSource(doubles = {1e7, 1e9, 1.7e12})
  void differencesResolveATimestampWithAHugeOffset(double offset) {
    LeastSquares problem =
        LeastSquares.of(
            ROWS, (b, r) -> Arrays.setAll(r, i -> b[0] + b[1] * (offset + 36 * i) - Y[i]));
    Result result = problem.minimize(new double[2]);
    Line line = Line.fit();
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThat(result.value()).isCloseTo(line.squares, withinPercentage(0.01));
    assertThat(problem.covariance(result.x()).standardErrors()[1])
        .isCloseTo(100 * Math.sqrt(line.squares / (ROWS - 2) / line.spread), withinPercentage(0.1));
  }

  @Test
  void aColumnLeftAtZeroIsNamedUnlessItsVariableIsUnused() {
    Jacobian interceptOnly = (_, matrix) -> Arrays.setAll(matrix, k -> 1 - k % 2);
    assertThat(LINE.withJacobian(interceptOnly).minimize(new double[2]).status())
        .isEqualTo(Status.ZERO_GRADIENT);
    assertThat(LINE.minimize(new double[3]).converged()).isTrue();
  }

  @Test
  void matricesThatExceedTheHeapAreRefused() {
    int n = 46_000;
    assumeThat(Runtime.getRuntime().maxMemory()).isLessThan(40L * n * n);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> LINE.minimize(new double[n]))
        .withMessageContaining("-Xmx");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Covariance.of((_, _) -> 1, new double[n]))
        .withMessageContaining("-Xmx");
  }

  @Test
  void aCovarianceOnTheEdgeOfTheDomainSaysSo() {
    Objective halfLine = Objective.numeric(x -> x[0] < 0 ? Double.NaN : 1.1 + x[0] * x[0]);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Covariance.of(halfLine, new double[1]))
        .withMessageContaining("not finite beside x");
  }

  @Test
  void thePathDependsOnNoUnits() {
    List<List<Double>> paths = new ArrayList<>();
    for (double unit : new double[] {1, 0x1p-30, 0x1p40}) {
      List<Double> values = new ArrayList<>();
      Residuals decay =
          (b, r) -> Arrays.setAll(r, i -> b[0] * Math.exp(-b[1] * unit * i) - 1 / Y[i]);
      LeastSquares.of(ROWS, decay)
          .withCallback(step -> values.add(step.value()))
          .minimize(new double[] {1, 1 / unit});
      paths.add(values);
    }
    assertThat(paths.getFirst())
        .hasSizeGreaterThan(3)
        .isEqualTo(paths.get(1))
        .isEqualTo(paths.get(2));
  }

  @Test
  void aRateIsNotSentOffToAPlateau() {
    Residuals growth =
        (b, r) ->
            Arrays.setAll(
                r, i -> b[0] * -Math.expm1(-b[1] * (i + 1)) + 200 * Math.expm1(-0.4 * (i + 1)));
    assertThat(LeastSquares.of(8, growth).minimize(new double[] {1, 1}).x())
        .containsExactly(new double[] {200, 0.4}, within(1e-7));
  }

  @Test
  void dependentColumnsAreFittedButHaveNoCovariance() {
    Residuals twice = (b, r) -> Arrays.setAll(r, i -> b[0] + (b[1] + 3 * b[2]) * i - Y[i]);
    LeastSquares problem = LeastSquares.of(ROWS, twice);
    Result result = problem.minimize(new double[3]);
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThat(result.value()).isCloseTo(Line.fit().squares, withinPercentage(1e-7));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> problem.covariance(result.x()))
        .withMessageMatching(".*variable [12]");
    Objective squares =
        (b, gradient) -> {
          double[] r = new double[ROWS];
          twice.evaluate(b, r);
          gradient[0] = sum(r);
          gradient[1] = sum(Mgh.series(ROWS, i -> r[i] * i));
          gradient[2] = sum(Mgh.series(ROWS, i -> r[i] * 3 * i));
          return sum(Mgh.series(ROWS, i -> r[i] * r[i])) / 2;
        };
    assertThat(Solver.lbfgs().minimize(squares, new double[3]).converged()).isTrue();
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Covariance.of(squares, result.x()))
        .withMessageMatching(".*variable [12]");
  }

  @Test
  void solvesFewerEquationsThanVariablesAndManyOfBoth() {
    Result circle =
        LeastSquares.of(1, (x, r) -> r[0] = x[0] * x[0] + x[1] * x[1] - 4)
            .minimize(new double[] {1, 3});
    assertThat(Math.hypot(circle.x()[0], circle.x()[1])).isCloseTo(2, within(1e-12));
    int n = 70;
    double[] matrix = new SplittableRandom(1).doubles(2L * n * n, -1, 1).toArray();
    Residuals linear =
        (x, r) -> Arrays.setAll(r, i -> sum(Mgh.series(n, j -> matrix[i * n + j] * (x[j] - j))));
    Jacobian jacobian = (_, out) -> System.arraycopy(matrix, 0, out, 0, out.length);
    assertThat(LeastSquares.of(2 * n, linear).withJacobian(jacobian).minimize(new double[n]).x())
        .containsExactly(Mgh.series(n, j -> j), within(1e-9));
  }

  @Test
  void aMinimumWhereTheJacobianLosesRankIsConverged() {
    Residuals freudensteinRoth =
        (x, r) -> {
          r[0] = x[0] - 13 + ((5 - x[1]) * x[1] - 2) * x[1];
          r[1] = x[0] - 29 + ((x[1] + 1) * x[1] - 14) * x[1];
        };
    Result result = LeastSquares.of(2, freudensteinRoth).minimize(new double[] {11, -1});
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThat(result.value()).isCloseTo(48.98425368, within(1e-6));
    Result lifted = LeastSquares.of(1, (x, r) -> r[0] = 1 + x[0] * x[0]).minimize(new double[] {3});
    assertThat(lifted.converged()).as("%s", lifted).isTrue();
  }

  @Test
  void limitsAndTheCallbackEndTheRunAtAPointWithItsOwnValue() {
    double[] start = {-1.2, 1};
    assertThat(ROSENBROCK.withMaxIterations(2).minimize(start))
        .extracting(Result::status, Result::iterations)
        .containsExactly(Status.ITERATION_LIMIT, 2);
    assertThat(ROSENBROCK.withCallback(step -> step.number() < 2).minimize(start))
        .extracting(Result::status, Result::iterations)
        .containsExactly(Status.STOPPED, 2);
    for (int cap = 1; cap < 12; cap++) {
      Result result = ROSENBROCK.withMaxEvaluations(cap).minimize(start);
      assertThat(result.status()).isEqualTo(Status.EVALUATION_LIMIT);
      assertThat(result.evaluations()).isEqualTo(cap);
      assertThat(result.value())
          .isCloseTo(Mgh.ROSENBROCK.evaluate(result.x(), new double[2]), within(1e-12));
    }
  }

  @Test
  void badResidualsAndJacobiansAreNamed() {
    double[] start = {-1.2, 1};
    assertThat(LeastSquares.of(1, (_, r) -> r[0] = Double.NaN).minimize(start).status())
        .isEqualTo(Status.NOT_FINITE);
    assertThat(ROSENBROCK.withJacobian((_, _) -> {}).minimize(start).status())
        .isEqualTo(Status.ZERO_GRADIENT);
    Jacobian wrongSign =
        (x, out) -> System.arraycopy(new double[] {20 * x[0], -10, 1, 0}, 0, out, 0, 4);
    assertThat(ROSENBROCK.withJacobian(wrongSign).minimize(start).status())
        .isEqualTo(Status.LINE_SEARCH_FAILED);
    Result logarithm =
        LeastSquares.of(1, (x, r) -> r[0] = Math.log(x[0]) + 9).minimize(new double[] {5});
    assertThat(logarithm.x()[0]).isCloseTo(Math.exp(-9), withinPercentage(1e-8));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> LeastSquares.of(0, (_, _) -> {}))
        .withMessageContaining("residuals");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> ROSENBROCK.covariance(start))
        .withMessageContaining("more residuals than variables");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Covariance.of(Mgh.ROSENBROCK, new double[] {0, 3}))
        .withMessageContaining("no minimum");
  }

  /** A Jacobian is cut into parts from 100,000 elements on, which the threads share. */
  @ParameterizedTest
  @ValueSource(ints = {19_999, 20_000, 90_001})
  void everyRowOfALargeFitCounts(int rows) {
    int n = 5;
    // Variable j is fitted to the mean of the numbers that leave the remainder j.
    LeastSquares means =
        LeastSquares.of(rows, (b, r) -> Arrays.setAll(r, i -> b[i % n] - i))
            .withJacobian((_, out) -> Arrays.setAll(out, k -> k / n % n == k % n ? 1 : 0));
    Result result = means.minimize(new double[n]);
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThat(result.x())
        .containsExactly(
            Mgh.series(n, j -> j + Math.floorDiv(rows - 1 - j, n) * 2.5), within(1e-7));
  }

  @Test
  void aStartFarBelowTheAnswerIsLeft() {
    LeastSquares problem =
        LeastSquares.of(3, (p, r) -> Arrays.setAll(r, i -> (p[0] - 2) * (i + 1)));
    assertThat(problem.minimize(new double[] {1e-30}).x()[0]).isCloseTo(2, within(1e-12));
  }

  @Test
  void aFixedVariableHasNoErrorAndCostsNoDegreeOfFreedom() {
    double slope = Line.fit().slope;
    LeastSquares level =
        LINE.withBounds(
            new double[] {Double.NEGATIVE_INFINITY, slope},
            new double[] {Double.POSITIVE_INFINITY, slope});
    double[] x = level.minimize(new double[2]).x();
    assertThat(x[1]).isEqualTo(slope);
    assertThat(level.covariance(x).standardErrors())
        .containsExactly(
            new double[] {Math.sqrt(Line.fit().squares / (ROWS - 1) / ROWS), 0}, within(1e-7));
    Result frozen = LINE.withBounds(x, x).minimize(new double[2]);
    assertThat(frozen.converged()).isTrue();
    assertThat(frozen.x()).containsExactly(x);
  }

  @Test
  void anAmplitudeHeldAtZeroIsAMinimumAlthoughItsRateHasNoEffect() {
    Residuals negative = (b, r) -> Arrays.setAll(r, i -> b[0] * Math.exp(-b[1] * i) + Y[i]);
    Result result =
        LeastSquares.of(ROWS, negative)
            .withBounds(new double[2], new double[] {100, 100})
            .minimize(new double[] {1, 0.1});
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThat(result.x()[0]).isZero();
  }

  @ParameterizedTest
  @ValueSource(doubles = {1e4, 1e12, 1e37})
  void aHugeOutlierGivesTheRightFitOrNone(double outlier) {
    double[] y =
        Mgh.series(ROWS, i -> i == 7 ? outlier : 3 * Math.exp(-0.1 * i) + 0.01 * Math.sin(i * i));
    LeastSquares decay =
        LeastSquares.of(ROWS, (b, r) -> Arrays.setAll(r, i -> b[0] * Math.exp(-b[1] * i) - y[i]));
    double[] start = {1, 0.3};
    Result cauchy = decay.withLoss(Loss.cauchy(0.05)).minimize(start);
    assertThat(cauchy.converged()).as("%s", cauchy).isTrue();
    assertThat(cauchy.x()).containsExactly(new double[] {3, 0.1}, within(0.01));
    Supplier<Covariance> covariance =
        () -> decay.withLoss(Loss.cauchy(0.05)).covariance(cauchy.x());
    if (outlier < 1e9) {
      assertThat(covariance.get().standardErrors()[0]).isCloseTo(0.005, within(0.001));
    } else { // Rounding hides the outlier's row of the Jacobian from differences.
      assertThatIllegalArgumentException().isThrownBy(covariance::get);
    }
    assertThat(decay.withLoss(Loss.huber(0.05)).minimize(start).converged())
        .isEqualTo(outlier < 1e9);
  }

  @Test
  void knownSigmasNeedNoSpareResiduals() {
    LeastSquares one =
        LeastSquares.of(1, (x, r) -> r[0] = 2 * x[0] - 6).withSigma(new double[] {3});
    assertThat(one.covariance(one.minimize(new double[1]).x()).standardErrors())
        .containsExactly(new double[] {1.5}, within(1e-9));
  }

  @Test
  void badBoundsSigmasAndScalesAreNamed() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> ROSENBROCK.withBounds(new double[] {0, 2}, new double[] {1, 1}))
        .withMessageContaining("lower[1] is 2.0 and upper[1] is 1.0");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> LINE.withBounds(new double[3], new double[3]).minimize(new double[2]))
        .withMessageContaining("3 entries, but there are 2 variables");
    assertThatIllegalArgumentException()
        .isThrownBy(
            () -> LINE.withBounds(new double[2], new double[2]).covariance(new double[] {0, 1}))
        .withMessageContaining("x[1] is 1.0");
    for (double bad : new double[] {0, -1, Double.NaN, Double.POSITIVE_INFINITY}) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> ROSENBROCK.withSigma(new double[] {1, bad}))
          .withMessageContaining("sigma[1] is " + bad);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> Loss.cauchy(bad))
          .withMessageContaining("scale is " + bad);
    }
    assertThatIllegalArgumentException()
        .isThrownBy(() -> ROSENBROCK.withSigma(new double[] {1}))
        .withMessageContaining("the number of residuals, 2");
    LeastSquares median = LINE.withLoss(Loss.huber(1e-3));
    Result result = median.minimize(new double[2]);
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThatIllegalArgumentException()
        .isThrownBy(() -> median.covariance(result.x()))
        .withMessageContaining("use a larger scale");
  }

  private static double sum(double[] values) {
    return Arrays.stream(values).sum();
  }
}
