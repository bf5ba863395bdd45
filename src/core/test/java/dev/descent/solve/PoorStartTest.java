package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.util.Arrays;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A fit that starts in a valley to infinity, or on a plateau, does not claim to have converged. */
class PoorStartTest {
  private static final int COUNT = 30;

  /** The data are a curve's values at its true variables, and errors of at most 0.01. */
  enum Curve {
    DECAY(190, 0.76, 12),
    TWO_DECAYS(10, 3, 5, 0.4),
    SATURATION(20, 1.5),
    PEAK(10, 2, 0.6, 1),
    STEP(10, 3, 2, 1);

    @SuppressWarnings("ImmutableEnumChecker") // It is never written.
    private final double[] truth;

    Curve(double... truth) {
      this.truth = truth;
    }

    double at(double[] b, double t) {
      return switch (this) {
        case DECAY -> b[0] * Math.exp(-b[1] * t) + b[2];
        case TWO_DECAYS -> b[0] * Math.exp(-b[1] * t) + b[2] * Math.exp(-b[3] * t);
        case SATURATION -> b[0] * t / (b[1] + t);
        case PEAK -> b[0] * Math.exp(-Math.pow((t - b[1]) / b[2], 2) / 2) + b[3];
        case STEP -> b[0] / (1 + Math.exp(b[1] * (b[2] - t))) + b[3];
      };
    }

    double residual(double[] b, int i) {
      return at(b, time(i)) - at(truth, time(i)) - 0.01 * Math.sin(i * i);
    }

    LeastSquares problem() {
      return LeastSquares.of(COUNT, (b, r) -> Arrays.setAll(r, i -> residual(b, i)));
    }
  }

  @ParameterizedTest
  @ValueSource(doubles = {1e3, 1e5, 1e7, 1e9, 1e12})
  void aStartFarDownAValley(double far) {
    assertFitsOrFails(Curve.DECAY.problem().minimize(new double[] {-far, -38 / far, far + 145}));
    assertFitsOrFails(Curve.SATURATION.problem().minimize(new double[] {-4.6 * far, -far}));
    assertFitsOrFails(Curve.TWO_DECAYS.problem().minimize(new double[] {11, 0.85, far, far * far}));
  }

  @ParameterizedTest
  @EnumSource(names = {"DECAY", "SATURATION"})
  void aSecondRunDoesNotConvergeOnThePlateauOfTheFirst(Curve curve) {
    SplittableRandom random = new SplittableRandom(1);
    int plateaus = 0;
    for (int run = 0; run < 40; run++) {
      double[] start = Arrays.stream(curve.truth).map(b -> b * random.nextDouble(-9, 9)).toArray();
      Result first = curve.problem().minimize(start);
      if (first.status() == Status.PLATEAU) {
        plateaus++;
        assertFitsOrFails(curve.problem().minimize(first.x()));
      }
    }
    assertThat(plateaus).isPositive();
  }

  /** At any minimum, the offset has made the mean of the residuals 0. */
  @ParameterizedTest
  @EnumSource(names = {"PEAK", "STEP"})
  void theEndOfAPlateauIsNotTakenForNoise(Curve curve) {
    double[] start =
        curve == Curve.PEAK
            ? new double[] {-21.471194865594793, -6.1354542026231895, 0.1136103274337261, 13.4615}
            : new double[] {20.58070228018088, -4.925393865132738, -5.377092856708842, 0.8338};
    Result result = curve.problem().minimize(start);
    double sum = Arrays.stream(Mgh.series(COUNT, i -> curve.residual(result.x(), i))).sum();
    assertThat(!result.converged() || Math.abs(sum) < 1e-2).as("%s", result).isTrue();
  }

  @ParameterizedTest
  @MethodSource("dev.descent.solve.FailureContract#methods")
  void aWallInOneVariableDoesNotHideTheSlopeInTheOthers(Solver solver) {
    Objective squares =
        (b, gradient) -> {
          double sum = 0;
          for (int i = 0; i < COUNT; i++) {
            double r = Curve.TWO_DECAYS.residual(b, i);
            sum += r * r;
            for (int j = 0; j < b.length; j += 2) {
              double slope = 2 * r * Math.exp(-b[j + 1] * time(i));
              gradient[j] += slope;
              gradient[j + 1] -= slope * b[j] * time(i);
            }
          }
          return sum;
        };
    for (double rate = -56; rate < -46; rate += 0.5) {
      Result result =
          solver.withMaxIterations(300).minimize(squares, new double[] {145.8, rate, -47.7, 0.24});
      // One decay alone leaves 15.6.
      assertThat(!result.converged() || result.value() < 16).as("%s", result).isTrue();
    }
  }

  @Test
  void boundsThatLeaveNoRoomForDifferencesGiveNoStandardError() {
    double open = Double.POSITIVE_INFINITY;
    for (double offset = 12; offset < 14; offset += 0.02) {
      for (double upper : new double[] {Math.nextUp(190.0), 190 + 4 * Math.ulp(190.0)}) {
        double[] x = {190, 0.76, offset};
        LeastSquares problem =
            Curve.DECAY
                .problem()
                .withBounds(new double[] {190, 0.76, -open}, new double[] {upper, 0.76, open});
        assertThatIllegalArgumentException().isThrownBy(() -> problem.covariance(x));
      }
    }
  }

  private static double time(int i) {
    return 0.1 + i * 4.0 / COUNT;
  }

  private static void assertFitsOrFails(Result result) {
    assertThat(!result.converged() || result.value() < COUNT * 1e-4).as("%s", result).isTrue();
  }
}
