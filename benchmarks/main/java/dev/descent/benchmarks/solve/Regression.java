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
              Jet[] variables = Jet.variables(b, false);
              Arrays.setAll(out, i -> residual.at(variables, rows.get(i)).value);
            });
    return withJacobian ? problem.withJacobian(this::jacobian) : problem;
  }

  private void jacobian(double[] b, double[] rowMajor) {
    Jet[] variables = Jet.variables(b, false);
    for (int i = 0; i < rows.size(); i++) {
      System.arraycopy(
          residual.at(variables, rows.get(i)).gradient, 0, rowMajor, i * b.length, b.length);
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
    Jet sum = sumOfSquares(Jet.variables(b, false));
    System.arraycopy(sum.gradient, 0, gradient, 0, b.length);
    return sum.value;
  }

  void hessian(double[] b, double[] rowMajor) {
    System.arraycopy(sumOfSquares(Jet.variables(b, true)).hessian, 0, rowMajor, 0, rowMajor.length);
  }

  private Jet sumOfSquares(Jet[] b) {
    Jet sum = b[0].constant(0);
    for (double[] row : rows) {
      Jet error = residual.at(b, row);
      sum = sum.plus(error.times(error));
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
