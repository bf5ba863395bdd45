package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;
import java.util.Properties;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** Bounds, losses and sigmas, against the fits that {@code record_least_squares.py} recorded. */
class SciPyLeastSquaresTest {
  private static final Properties RECORDING = new Properties();

  @BeforeAll
  static void read() throws IOException {
    try (InputStream in =
        SciPyLeastSquaresTest.class.getResourceAsStream("scipy-least-squares.properties")) {
      RECORDING.load(in);
    }
  }

  static Stream<Arguments> fits() {
    return RECORDING.stringPropertyNames().stream()
        .map(key -> key.substring(0, key.indexOf('.')))
        .distinct()
        .sorted()
        .flatMap(name -> Stream.of(Arguments.of(name, true), Arguments.of(name, false)));
  }

  @ParameterizedTest
  @MethodSource("fits")
  void findsSciPysFitAndCovariance(String name, boolean withJacobian) {
    LeastSquares problem = problem(name, withJacobian);
    Result result = problem.minimize(new double[] {3, 1, 0});
    assertThat(result.converged()).as("%s", result).isTrue();
    assertThat(result.value()).isCloseTo(numbers(name, "value")[0], withinPercentage(1e-9));
    assertClose(result.x(), numbers(name, "x"));
    if (has(name, "covariance")) {
      double[][] matrix = problem.covariance(result.x()).matrix();
      assertClose(
          Stream.of(matrix).flatMapToDouble(Arrays::stream).toArray(), numbers(name, "covariance"));
    }
  }

  private static LeastSquares problem(String name, boolean withJacobian) {
    double[] y = numbers(name, "y");
    double spacing = 4.0 / (y.length - 1);
    double[] row = new double[3];
    LeastSquares problem =
        LeastSquares.of(
                y.length,
                (b, r) -> Arrays.setAll(r, i -> CurveFamily.decay(b, i * spacing, row) - y[i]))
            .withBounds(numbers(name, "lower"), numbers(name, "upper"));
    if (withJacobian) {
      problem =
          problem.withJacobian(
              (b, matrix) -> {
                for (int i = 0; i < y.length; i++) {
                  CurveFamily.decay(b, i * spacing, row);
                  System.arraycopy(row, 0, matrix, 3 * i, 3);
                }
              });
    }
    if (has(name, "sigma")) {
      problem = problem.withSigma(numbers(name, "sigma"));
    }
    if (has(name, "huber")) {
      return problem.withLoss(Loss.huber(numbers(name, "huber")[0]));
    }
    if (has(name, "soft_l1")) {
      return problem.withLoss(Loss.softL1(numbers(name, "soft_l1")[0]));
    }
    return has(name, "cauchy")
        ? problem.withLoss(Loss.cauchy(numbers(name, "cauchy")[0]))
        : problem;
  }

  private static void assertClose(double[] actual, double[] expected) {
    assertThat(actual).hasSameSizeAs(expected);
    for (int k = 0; k < expected.length; k++) {
      assertThat(actual[k]).isCloseTo(expected[k], withinPercentage(1e-3));
    }
  }

  private static boolean has(String name, String key) {
    return RECORDING.containsKey(name + "." + key);
  }

  private static double[] numbers(String name, String key) {
    String[] words = RECORDING.getProperty(name + "." + key).split(" ", -1);
    return Stream.of(words).mapToDouble(Double::parseDouble).toArray();
  }
}
