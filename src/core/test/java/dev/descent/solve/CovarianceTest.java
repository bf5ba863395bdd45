package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.withinPercentage;

import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.function.DoubleUnaryOperator;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** {@link Covariance#of} is right, or throws. */
class CovarianceTest {
  private static final int RUNS = 40;

  /** Ways to find the root of a decreasing function between -10 and 10, to a tolerance. */
  enum InnerLoop {
    BISECTION {
      @Override
      double solve(DoubleUnaryOperator function, double tolerance) {
        double root = 0;
        for (double step = 5; step > tolerance; step /= 2) {
          root += Math.copySign(step, function.applyAsDouble(root));
        }
        return root;
      }
    },
    FIXED_POINT {
      @Override
      double solve(DoubleUnaryOperator function, double tolerance) {
        double root = 0;
        double step = 1;
        for (int i = 0; i < 1_000 && Math.abs(step) > tolerance; i++) {
          step = 0.2 * function.applyAsDouble(root);
          root += step;
        }
        return root;
      }
    };

    abstract double solve(DoubleUnaryOperator function, double tolerance);
  }

  /** The Hessian's inverse is tridiagonal, so the standard errors are known. */
  @ParameterizedTest
  @CsvSource({"0, 1", "1e-13, 1", "1e4, 1", "1e10, 1", "-1e6, 1", "0, 1e-12", "1, 1e-9", "0, 1e9"})
  void isRightAtAnyHeightAndInAnyUnits(double height, double weight) {
    Quadratic bowl = new Quadratic(4);
    double[] units = {1e-9, 1, 1e9, 1};
    double[] shift = {0, 1e6, 0, -bowl.minimum()[3]};
    Objective objective =
        (x, gradient) -> {
          double value = bowl.evaluate(Mgh.series(4, j -> x[j] / units[j] - shift[j]), gradient);
          Arrays.setAll(gradient, j -> weight * gradient[j] / units[j]);
          return height + weight * (value - 1);
        };
    double[] x = Mgh.series(4, j -> (bowl.minimum()[j] + shift[j]) * units[j]);
    for (Objective form : forms(objective)) {
      double[] errors = Covariance.of(form, x).standardErrors();
      for (int j = 0; j < 4; j++) {
        double variance = (j == 0 || j == 3 ? 1 : 1.64) / 0.36 / weight;
        assertThat(errors[j]).isCloseTo(units[j] * Math.sqrt(variance), withinPercentage(0.5));
      }
    }
  }

  @Test
  void isRightInACurvedValleyAndInFp32() {
    Objective valley = (x, gradient) -> 1 + Mgh.ROSENBROCK.evaluate(x, gradient);
    Quadratic bowl = new Quadratic(2);
    Objective rounded = (x, gradient) -> (float) (300 + bowl.evaluate(x, gradient)) / 0.25;
    for (Objective form : forms(valley)) {
      assertThat(Covariance.of(form, new double[] {1, 1}).matrix()[1][1])
          .isCloseTo(2.005, withinPercentage(0.01));
    }
    assertThat(Covariance.of(forms(rounded)[1], bowl.minimum()).matrix()[0][0])
        .isCloseTo(0.25 / 0.36, withinPercentage(1));
  }

  @Test
  void aWrongGradientIsRefused() {
    Quadratic bowl = new Quadratic(2);
    Objective halved = (x, gradient) -> bowl.evaluate(x, gradient) / 2;
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Covariance.of(halved, bowl.minimum()))
        .withMessageContaining("gradient may be wrong");
  }

  @ParameterizedTest
  @EnumSource
  void anInnerLoopGivesRightErrorsOrARefusal(InnerLoop loop) {
    for (double tolerance : new double[] {1e-2, 1e-3, 1e-5, 1e-9}) {
      int refusals = 0;
      for (int seed = 0; seed < RUNS; seed++) {
        refusals += refusals(loop, tolerance, seed);
      }
      if (tolerance < 1e-8) {
        assertThat(refusals).isZero();
      }
    }
  }

  /**
   * A line whose intercept the inner loop finds. It is either profiled out of the likelihood, or
   * solved for from a variable.
   */
  private static int refusals(InnerLoop loop, double tolerance, int seed) {
    SplittableRandom random = new SplittableRandom(seed);
    double[] t = random.doubles(50, 1, 2).toArray();
    double sigma = Math.pow(10, random.nextDouble(-1, 0.5));
    double[] y = Mgh.series(t.length, i -> 1 + t[i] + sigma * random.nextGaussian());
    double meanT = Arrays.stream(t).average().orElseThrow();
    double meanY = Arrays.stream(y).average().orElseThrow();
    double spread = Arrays.stream(t).map(u -> (u - meanT) * (u - meanT)).sum();
    double slope =
        IntStream.range(0, t.length).mapToDouble(i -> (t[i] - meanT) * y[i]).sum() / spread;
    int refusals = 0;
    for (boolean profiled : new boolean[] {true, false}) {
      Objective likelihood =
          (b, gradient) -> {
            double wanted = profiled ? meanY - b[0] * meanT : b[1];
            double intercept = loop.solve(a -> wanted - a, tolerance);
            double sum = 0;
            for (int i = 0; i < t.length; i++) {
              double error = (intercept + b[0] * t[i] - y[i]) / sigma;
              sum += error * error / 2;
              gradient[0] += error * t[i] / sigma;
              gradient[b.length - 1] += profiled ? 0 : error / sigma;
            }
            return sum;
          };
      double[] x = Arrays.copyOf(new double[] {slope, meanY - slope * meanT}, profiled ? 1 : 2);
      for (Objective form : forms(likelihood)) {
        try {
          assertThat(Covariance.of(form, x).standardErrors()[0])
              .as("tolerance %s, seed %d, profiled %s, %s", tolerance, seed, profiled, form)
              .isCloseTo(sigma / Math.sqrt(spread), withinPercentage(5));
        } catch (IllegalArgumentException refusal) {
          refusals++;
        }
      }
    }
    return refusals;
  }

  /** Returns the objective with its gradient, and without. */
  private static Objective[] forms(Objective objective) {
    return new Objective[] {
      objective, Objective.numeric(x -> objective.evaluate(x, new double[x.length]))
    };
  }
}
