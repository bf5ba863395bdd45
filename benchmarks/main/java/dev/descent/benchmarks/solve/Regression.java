package dev.descent.benchmarks.solve;

import dev.descent.solve.LeastSquares;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.hipparchus.analysis.differentiation.DerivativeStructure;

/** One of NIST's nonlinear regression problems, as a plain sum of squares. */
final class Regression {
  private static final Pattern MODEL =
      Pattern.compile("^ +(y|log\\[y]) +=([^=]*?)\\+ +e *$", Pattern.MULTILINE);
  private static final Pattern PARAMETER =
      Pattern.compile("^ +b\\d+ += +(\\S+) +(\\S+) +(\\S+) +(\\S+) *$", Pattern.MULTILINE);
  private static final Pattern DATA = Pattern.compile("^Data: +(y .*)$", Pattern.MULTILINE);

  private final String name;
  private final Formula.Term residual;
  private final List<MatchResult> parameters;
  private final List<double[]> rows;

  private Regression(String name, String text) {
    this.name = name;
    MatchResult model = find(MODEL, text, "model");
    MatchResult header = find(DATA, text, "data");
    find(PARAMETER, text, "starting values");
    residual = Formula.parse(model.group(2) + "-" + model.group(1), words(header.group(1)));
    parameters = PARAMETER.matcher(text).results().toList();
    rows =
        text.substring(header.end())
            .lines()
            .filter(line -> !line.isBlank())
            .map(line -> words(line).stream().mapToDouble(Double::parseDouble).toArray())
            .toList();
  }

  static Regression read(Path file) throws IOException {
    String text = String.join("\n", Files.readAllLines(file, StandardCharsets.ISO_8859_1));
    try {
      return new Regression(file.getFileName().toString().replaceFirst("\\.dat$", ""), text);
    } catch (IllegalArgumentException e) {
      throw new IOException(file + " is not a NIST regression file: " + e.getMessage(), e);
    }
  }

  String name() {
    return name;
  }

  /** Returns start 1 or 2. */
  double[] start(int number) {
    return parameters.stream().mapToDouble(row -> Double.parseDouble(row.group(number))).toArray();
  }

  /** Returns the number of correct digits in the worst parameter. */
  double digits(double[] b) {
    return digits(b, start(3));
  }

  /** Returns the number of correct digits in the worst standard error. */
  double errorDigits(double[] standardErrors) {
    return digits(standardErrors, start(4));
  }

  /** Returns the problem for Levenberg-Marquardt, with an exact Jacobian or with none. */
  LeastSquares leastSquares(boolean withJacobian) {
    LeastSquares problem =
        LeastSquares.of(
            rows.size(),
            (b, out) -> {
              DerivativeStructure[] variables = Derivatives.variables(b, 1);
              Arrays.setAll(out, i -> residual.at(variables, rows.get(i)).getValue());
            });
    return withJacobian ? problem.withJacobian(this::jacobian) : problem;
  }

  private void jacobian(double[] b, double[] rowMajor) {
    DerivativeStructure[] variables = Derivatives.variables(b, 1);
    for (int i = 0; i < rows.size(); i++) {
      Derivatives.gradient(residual.at(variables, rows.get(i)), rowMajor, i * b.length);
    }
  }

  private static double digits(double[] b, double[] certified) {
    double error = 0;
    for (int i = 0; i < b.length; i++) {
      error = Math.max(error, Math.abs(b[i] / certified[i] - 1));
    }
    return -Math.log10(error);
  }

  double evaluate(double[] b, double[] gradient) {
    return Derivatives.gradient(sumOfSquares(Derivatives.variables(b, 1)), gradient, 0);
  }

  void hessian(double[] b, double[] rowMajor) {
    Derivatives.hessian(sumOfSquares(Derivatives.variables(b, 2)), rowMajor);
  }

  private DerivativeStructure sumOfSquares(DerivativeStructure[] b) {
    DerivativeStructure sum = b[0].newInstance(0);
    for (double[] row : rows) {
      DerivativeStructure error = residual.at(b, row);
      sum = sum.add(error.square());
    }
    return sum;
  }

  private static MatchResult find(Pattern pattern, String text, String what) {
    return pattern
        .matcher(text)
        .results()
        .findFirst()
        .orElseThrow(() -> new IllegalArgumentException("it has no " + what));
  }

  private static List<String> words(String line) {
    return Arrays.asList(line.strip().split("\\s+"));
  }
}
