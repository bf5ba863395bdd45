package dev.descent.internal.custom;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.descent.internal.custom.Nodes.Level;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.StateSpec;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A formula in the two parts that a back end runs. The step's part works the coefficients out in
 * double, once for each tensor. The element's part takes them and the constants rounded to fp32.
 * Both list indices of {@link #node}, each after its operands. There is one instance for each
 * formula.
 */
public final class CustomProgram {
  /** The JIT may refuse a longer loop, which then runs a hundred times slower. */
  private static final int MAX_ELEMENT_OPERATIONS = 180;

  /** This keeps the time for which the CUDA driver compiles short. */
  private static final int MAX_STEP_OPERATIONS = 2000;

  private static final Map<String, CustomProgram> PROGRAMS = new ConcurrentHashMap<>();

  private final Nodes nodes;
  private final String digest;
  private final List<StateSpec> states;
  private final List<String> settings;
  private final List<Integer> results;
  private final List<Integer> coefficients;
  private final List<Integer> stepPart;
  private final List<Integer> elementPart;

  private CustomProgram(String text) {
    FormulaText formula = FormulaText.read(text);
    Lowering lowering = new Lowering(formula.graph().nodes);
    nodes = lowering.nodes;
    digest = digestOf(text);
    states = formula.graph().states();
    List<Integer> outputs = new ArrayList<>(List.of(lowering.of(formula.change())));
    states.forEach(state -> outputs.add(lowering.of(formula.graph().stored(state))));
    results = List.copyOf(outputs);
    elementPart =
        nodes.neededFor(results).stream().filter(i -> nodes.level(i) == Level.ELEMENT).toList();
    elementPart.forEach(index -> outputs.addAll(nodes.get(index).operands()));
    coefficients = outputs.stream().filter(i -> nodes.level(i) == Level.STEP).distinct().toList();
    stepPart =
        nodes.neededFor(coefficients).stream().filter(i -> nodes.level(i) == Level.STEP).toList();
    settings =
        stepPart.stream()
            .map(nodes::get)
            .filter(node -> node.operation() == Operation.SETTING)
            .map(Node::name)
            .toList();
    limit(settings.size(), RuleSpec.MAX_SETTINGS, "settings", "");
    limit(
        coefficients.size(),
        RuleSpec.MAX_COEFFICIENTS,
        "values that depend only on the settings and the step, and that meet an element's values",
        " Combine them with each other first.");
    limit(
        operations(elementPart),
        MAX_ELEMENT_OPERATIONS,
        "operations for each element",
        " exp and log count as about 60 each, and pow as about 115.");
    limit(
        operations(stepPart),
        MAX_STEP_OPERATIONS,
        "operations for each step",
        " exp and log count as about 70 each, and pow as about 150.");
  }

  /**
   * Returns the program for the text of {@link FormulaText}.
   *
   * @throws IllegalArgumentException if the text is damaged, or the formula too large
   */
  public static CustomProgram of(String text) {
    return PROGRAMS.computeIfAbsent(text, CustomProgram::new);
  }

  public Node node(int index) {
    return nodes.get(index);
  }

  /** Returns one more than the largest index. */
  public int size() {
    return nodes.size();
  }

  /** Returns 16 hexadecimal digits that tell formulas apart. */
  public String digest() {
    return digest;
  }

  /** Returns the states, with the signed ones first. */
  public List<StateSpec> states() {
    return states;
  }

  /** Returns the settings that it reads, in the order in which a back end is given their values. */
  public List<String> settings() {
    return settings;
  }

  /**
   * Returns what to subtract from the weight, and then each state's new value. A back end stores a
   * negative one as NaN if its state is not signed, and a subnormal one as 0.
   */
  public List<Integer> results() {
    return results;
  }

  /** Returns the values of the step's part that the element's part needs. */
  public List<Integer> coefficients() {
    return coefficients;
  }

  public List<Integer> stepPart() {
    return stepPart;
  }

  public List<Integer> elementPart() {
    return elementPart;
  }

  public boolean readsWeight() {
    return elementPart.stream().anyMatch(index -> node(index).operation() == Operation.WEIGHT);
  }

  /** Returns about how many vector calls the element's part adds to a loop on the CPU. */
  public int elementOperations() {
    return operations(elementPart);
  }

  /** Counts each value that a part computes or reads, and a comparison as one more. */
  private int operations(List<Integer> part) {
    Set<Integer> values = new HashSet<>(part);
    part.forEach(index -> values.addAll(nodes.get(index).operands()));
    return values.size()
        + (int) part.stream().filter(index -> nodes.get(index).operands().size() == 4).count();
  }

  private static void limit(long count, int most, String what, String advice) {
    if (count > most) {
      throw new IllegalArgumentException(
          "The formula has %d %s; a rule may have at most %d.%s"
              .formatted(count, what, most, advice));
    }
  }

  private static String digestOf(String text) {
    try {
      return HexFormat.of()
          .formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)), 0, 8);
    } catch (NoSuchAlgorithmException e) {
      throw new LinkageError("Every JVM must have SHA-256", e);
    }
  }
}
