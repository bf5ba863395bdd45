package dev.descent.benchmarks.solve;

import dev.descent.solve.Objective;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.hipparchus.analysis.differentiation.DerivativeStructure;

/** One line of {@code benchmarks/solver-problems.txt}, which describes its own format. */
final class FormulaProblem implements Objective {
  private static final Pattern INNERMOST_SUM =
      Pattern.compile("sum<([ij])=([^.:]+)\\.\\.([^:]+):([^<>]*)>");
  private static final Pattern BRACES = Pattern.compile("(b?)\\{([^}]*)}");

  private final String[] fields;
  private final int size;
  private final Formula.Term objective;

  FormulaProblem(String line) {
    fields = line.split(" *; *", -1);
    size = Integer.parseInt(fields[1]);
    String text = fields[2];
    while (text.contains("sum<")) {
      text =
          INNERMOST_SUM
              .matcher(text)
              .replaceAll(sum -> expand(sum.group(1), sum.group(2), sum.group(3), sum.group(4)));
    }
    text = BRACES.matcher(text).replaceAll(braces -> fill(braces.group(1), braces.group(2)));
    objective = Formula.parse(text, List.of());
  }

  String name() {
    return fields[0];
  }

  boolean isBounded() {
    return fields.length > 4;
  }

  double[] start() {
    return vector(fields[3]);
  }

  double[] lower() {
    return vector(isBounded() ? fields[4] : "-inf");
  }

  double[] upper() {
    return vector(isBounded() ? fields[5] : "inf");
  }

  @Override
  public double evaluate(double[] x, double[] gradient) {
    return Derivatives.gradient(objective.at(Derivatives.variables(x, 1), x), gradient, 0);
  }

  void hessian(double[] x, double[] rowMajor) {
    Derivatives.hessian(objective.at(Derivatives.variables(x, 2), x), rowMajor);
  }

  private String expand(String index, String first, String last, String term) {
    Matcher inBraces = Pattern.compile(index + "(?=[^{}]*})").matcher(term);
    return IntStream.rangeClosed((int) value(first, 0), (int) value(last, 0))
        .mapToObj(k -> "(" + inBraces.replaceAll(Integer.toString(k)) + ")")
        .collect(Collectors.joining("+", "(", ")"));
  }

  private String fill(String prefix, String formula) {
    int number = (int) value(formula, 0);
    return prefix.isEmpty() || (number >= 1 && number <= size) ? prefix + number : "0";
  }

  private double[] vector(String text) {
    String[] entries = text.split(",", -1);
    return IntStream.range(0, size)
        .mapToDouble(i -> value(entries[i % entries.length], i + 1))
        .toArray();
  }

  private double value(String formula, int i) {
    double[] row = {i, size, Double.POSITIVE_INFINITY};
    DerivativeStructure[] none = Derivatives.variables(new double[1], 1);
    return Formula.parse(formula, List.of("i", "n", "inf")).at(none, row).getValue();
  }
}
