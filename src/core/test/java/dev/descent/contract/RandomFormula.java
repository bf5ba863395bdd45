package dev.descent.contract;

import dev.descent.CustomRule;
import dev.descent.Rule;
import dev.descent.Value;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.BinaryOperator;
import java.util.function.DoubleBinaryOperator;
import java.util.function.ToDoubleFunction;

/** A seeded formula, beside a plain evaluation of it that follows {@link Value}'s documentation. */
public final class RandomFormula {
  /**
   * A value of the formula.
   *
   * @param plain takes the inputs by the names "w", "g", "rate", "t", and those of the settings and
   *     states
   * @param quotient its two operands, if it is an element's value over one that is not
   */
  private record Term(
      Value value,
      boolean perElement,
      ToDoubleFunction<Map<String, Double>> plain,
      List<Term> quotient) {
    Term(Value value, boolean perElement, ToDoubleFunction<Map<String, Double>> plain) {
      this(value, perElement, plain, List.of());
    }
  }

  private record Operator(
      BinaryOperator<Value> recorded, DoubleBinaryOperator plain, boolean isUnary) {}

  private static final Map<String, Double> SETTINGS = Map.of("a", 0.9, "b", -1.7);

  private static final Operator ADD = new Operator(Value::add, (a, b) -> a + b, false);
  private static final Operator MUL = new Operator(Value::mul, (a, b) -> a * b, false);
  private static final Operator SQUARE = new Operator((a, _) -> a.square(), (a, _) -> a * a, true);

  private static final List<Operator> OPERATORS =
      List.of(
          ADD,
          new Operator(Value::sub, (a, b) -> a - b, false),
          MUL,
          new Operator(Value::min, Math::min, false),
          new Operator(Value::max, Math::max, false),
          new Operator((a, _) -> a.neg(), (a, _) -> -a, true),
          SQUARE,
          new Operator((a, _) -> a.abs().sqrt(), (a, _) -> Math.sqrt(Math.abs(a)), true),
          new Operator((a, _) -> a.sign(), (a, _) -> Math.signum(a), true));

  private static final List<Operator> COMPARISONS =
      List.of(
          new Operator(Value::lt, (a, b) -> a < b ? 1 : 0, false),
          new Operator(Value::le, (a, b) -> a <= b ? 1 : 0, false),
          new Operator(Value::gt, (a, b) -> a > b ? 1 : 0, false),
          new Operator(Value::ge, (a, b) -> a >= b ? 1 : 0, false),
          new Operator(Value::eq, (a, b) -> a == b ? 1 : 0, false));

  private final SplittableRandom random;
  private final List<Term> terms = new ArrayList<>();
  private final Map<String, Term> stored = new HashMap<>();
  private final CustomRule rule;
  private Term change;

  /** The seeds from 0 to 9 have each number of signed and non-negative states once. */
  public RandomFormula(int seed) {
    random = new SplittableRandom(seed);
    int states = List.of(0, 1, 1, 2, 2, 2, 3, 3, 3, 3).get(seed % 10);
    int signed = seed % 10 - states * (states + 1) / 2;
    rule = Rule.custom("random " + seed, 0.3, SETTINGS, e -> write(e, states, signed));
  }

  public CustomRule rule() {
    return rule;
  }

  /** Takes a step of one element, whose weight "w" and states are in the map. */
  void step(Map<String, Double> element, float gradient, int t) {
    Map<String, Double> inputs = new HashMap<>(element);
    inputs.putAll(SETTINGS);
    inputs.putAll(Map.of("g", (double) gradient, "t", (double) t, "rate", rule.learningRate()));
    stored.forEach((name, term) -> element.put(name, single(term.plain.applyAsDouble(inputs))));
    element.put("w", single(inputs.get("w") - single(change.plain.applyAsDouble(inputs))));
  }

  private Value write(CustomRule.Element e, int states, int signed) {
    terms.add(input(e.learningRate(), false, "rate"));
    terms.add(input(e.step(), false, "t"));
    terms.add(input(e.setting("a"), false, "a"));
    terms.add(input(e.setting("b"), false, "b"));
    terms.add(constant(e, 0));
    terms.add(constant(e, random.nextGaussian()));
    terms.add(input(e.weight(), true, "w"));
    terms.add(input(e.gradient(), true, "g"));
    for (int i = 0; i < states; i++) {
      terms.add(input(i < signed ? e.state("s" + i) : e.nonNegativeState("s" + i), true, "s" + i));
    }
    for (int i = 0; i < 16; i++) {
      terms.add(next(e));
    }
    for (int i = 0; i < states; i++) {
      Term value = bounded(e);
      value = i < signed ? value : apply(SQUARE, value, value);
      stored.put("s" + i, value);
      e.store("s" + i, value.value);
    }
    change = bounded(e);
    return change.value;
  }

  private Term next(CustomRule.Element e) {
    Term a = pick(terms);
    Term b = pick(terms);
    return switch (random.nextInt(9)) {
      case 0 -> apply(pick(COMPARISONS), a, b);
      case 1 -> select(apply(pick(COMPARISONS), a, b), pick(terms), pick(terms));
      case 2 -> select(a, b, pick(terms));
      case 3 -> divide(a, apply(ADD, apply(SQUARE, b, b), constant(e, 0.5)));
      case 4 -> apply(MUL, terms.getFirst(), divide(a, terms.get(2)));
      default -> apply(pick(OPERATORS), a, b);
    };
  }

  /** Returns a sum x of several late terms as x / (1 + x²), so that no run overflows. */
  private Term bounded(CustomRule.Element e) {
    Term sum = input(e.gradient(), true, "g");
    for (int i = 0; i < 4; i++) {
      sum = apply(ADD, sum, pick(terms.subList(terms.size() - 12, terms.size())));
    }
    return divide(sum, apply(ADD, apply(SQUARE, sum, sum), constant(e, 1)));
  }

  private <T> T pick(List<T> among) {
    return among.get(random.nextInt(among.size()));
  }

  private static Term apply(Operator operator, Term a, Term b) {
    Value value = operator.recorded.apply(a.value, b.value);
    Term factor = a.perElement ? b : a;
    List<Term> quotient = (a.perElement ? a : b).quotient;
    if (operator.equals(MUL) && !factor.perElement && !quotient.isEmpty()) {
      return scaled(value, quotient.get(0), divide(factor, quotient.get(1)).plain, List.of());
    }
    if (!a.perElement && (operator.isUnary || !b.perElement)) {
      return new Term(
          value,
          false,
          in -> operator.plain.applyAsDouble(a.plain.applyAsDouble(in), b.plain.applyAsDouble(in)));
    }
    // Rounding these operations to double first changes no fp32 result.
    return new Term(
        value,
        true,
        in ->
            single(
                operator.plain.applyAsDouble(
                    single(a.plain.applyAsDouble(in)), single(b.plain.applyAsDouble(in)))));
  }

  private static Term divide(Term a, Term b) {
    if (a.perElement && !b.perElement) {
      return scaled(a.value.div(b.value), a, in -> 1 / b.plain.applyAsDouble(in), List.of(a, b));
    }
    return apply(new Operator(Value::div, (x, y) -> x / y, false), a, b);
  }

  private static Term scaled(
      Value value, Term x, ToDoubleFunction<Map<String, Double>> factor, List<Term> quotient) {
    return new Term(
        value,
        true,
        in -> single(x.plain.applyAsDouble(in) * single(factor.applyAsDouble(in))),
        quotient);
  }

  private static Term select(Term condition, Term x, Term y) {
    boolean perElement = condition.perElement || x.perElement || y.perElement;
    return new Term(
        condition.value.select(x.value, y.value),
        perElement,
        in -> {
          double chosen = (condition.plain.applyAsDouble(in) != 0 ? x : y).plain.applyAsDouble(in);
          return perElement ? single(chosen) : chosen;
        });
  }

  private static Term input(Value value, boolean perElement, String name) {
    return new Term(value, perElement, in -> in.getOrDefault(name, 0.0));
  }

  private static Term constant(CustomRule.Element e, double number) {
    return new Term(e.constant(number), false, _ -> number);
  }

  private static double single(double x) {
    return (float) x;
  }
}
