package dev.descent.benchmarks.solve;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.function.BinaryOperator;
import java.util.function.UnaryOperator;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.hipparchus.analysis.differentiation.DerivativeStructure;

/** Reads a model as NIST prints it: Fortran arithmetic on b1, b2, ... and the data's columns. */
final class Formula {
  /** A formula's value for the parameters {@code b} on one row of the data. */
  interface Term {
    DerivativeStructure at(DerivativeStructure[] b, double[] row);
  }

  private static final Pattern TOKEN = Pattern.compile("[a-z]\\w*|[\\d.]+|\\*\\*|\\S");

  private final Deque<String> tokens;
  private final List<String> columns;

  private Formula(String text, List<String> columns) {
    String round = text.replace('[', '(').replace(']', ')');
    tokens = new ArrayDeque<>(TOKEN.matcher(round).results().map(MatchResult::group).toList());
    this.columns = columns;
  }

  static Term parse(String text, List<String> columns) {
    Formula formula = new Formula(text, columns);
    Term term = formula.sum();
    if (!formula.tokens.isEmpty()) {
      throw new IllegalArgumentException("Cannot read the model at " + formula.tokens.peek());
    }
    return term;
  }

  private Term sum() {
    Term term =
        take("-")
            ? join((b, _) -> b[0].newInstance(0), product(), DerivativeStructure::subtract)
            : product();
    for (boolean plus; (plus = take("+")) || take("-"); ) {
      term = join(term, product(), plus ? DerivativeStructure::add : DerivativeStructure::subtract);
    }
    return term;
  }

  private Term product() {
    Term term = power();
    for (boolean times; (times = take("*")) || take("/"); ) {
      term =
          join(term, power(), times ? DerivativeStructure::multiply : DerivativeStructure::divide);
    }
    return term;
  }

  private Term power() {
    Term base = atom();
    if (!take("**")) {
      return base;
    }
    long parameters = parametersLeft();
    Term exponent = atom();
    // A constant exponent allows a negative base, which the logarithm would not.
    return parametersLeft() == parameters
        ? join(base, exponent, (x, p) -> x.pow(p.getValue()))
        : join(base, exponent, DerivativeStructure::pow);
  }

  private Term atom() {
    if (take("(")) {
      Term inner = sum();
      if (!take(")")) {
        throw new IllegalArgumentException("The model lacks a closing bracket");
      }
      return inner;
    }
    String token = tokens.isEmpty() ? "" : tokens.pop();
    if (isParameter(token)) {
      int index = Integer.parseInt(token.substring(1)) - 1;
      return (b, _) -> b[index];
    }
    int column = columns.indexOf(token);
    if (column >= 0) {
      return (b, row) -> b[0].newInstance(row[column]);
    }
    if ("(".equals(tokens.peek())) {
      Term argument = atom();
      UnaryOperator<DerivativeStructure> function = function(token);
      return (b, row) -> function.apply(argument.at(b, row));
    }
    double number = token.equals("pi") ? Math.PI : Double.parseDouble(token);
    return (b, _) -> b[0].newInstance(number);
  }

  private static UnaryOperator<DerivativeStructure> function(String name) {
    return switch (name) {
      case "exp" -> DerivativeStructure::exp;
      case "log" -> DerivativeStructure::log;
      case "sin" -> DerivativeStructure::sin;
      case "cos" -> DerivativeStructure::cos;
      case "arctan" -> DerivativeStructure::atan;
      default -> throw new IllegalArgumentException("The function " + name + " is unknown");
    };
  }

  private boolean take(String token) {
    return token.equals(tokens.peek()) && tokens.poll() != null;
  }

  private long parametersLeft() {
    return tokens.stream().filter(Formula::isParameter).count();
  }

  private static boolean isParameter(String token) {
    return token.matches("b\\d+");
  }

  private static Term join(Term left, Term right, BinaryOperator<DerivativeStructure> operator) {
    return (b, row) -> operator.apply(left.at(b, row), right.at(b, row));
  }
}
