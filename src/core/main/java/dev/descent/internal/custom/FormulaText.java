package dev.descent.internal.custom;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.descent.internal.plan.StateSpec;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.StringJoiner;

/**
 * The form in which a formula is saved and compared, as in {@code v0 = state m signed 0.0; v1 =
 * gradient; v2 = add v0 v1; store m v2; return v2}. Names are URL-encoded. Neither the order of the
 * user's statements nor a value that nothing uses changes it.
 *
 * @param change the value that the formula returns
 */
public record FormulaText(FormulaGraph graph, int change) {
  private static final String SEPARATOR = "; ";
  private static final String SIGNED = "signed";
  private static final String NON_NEGATIVE = "nonNegative";

  public String write() {
    List<Integer> results = new ArrayList<>();
    graph.states().forEach(state -> results.add(graph.nodes.named(Operation.STATE, state.name())));
    graph.states().forEach(state -> results.add(graph.stored(state)));
    results.add(change);
    Map<Integer, String> labels = new HashMap<>();
    StringJoiner text = new StringJoiner(SEPARATOR);
    for (int index : graph.nodes.neededFor(results)) {
      labels.put(index, "v" + labels.size());
      Node node = graph.nodes.get(index);
      List<String> words =
          new ArrayList<>(List.of(node.operation().name().toLowerCase(Locale.ROOT)));
      words.addAll(
          switch (node.operation()) {
            case CONSTANT -> List.of(Double.toString(node.number()));
            case SETTING -> List.of(encode(node.name()));
            case STATE -> describe(graph.stateCalled(node.name()));
            default -> node.operands().stream().map(labels::get).toList();
          });
      text.add(labels.get(index) + " = " + String.join(" ", words));
    }
    for (StateSpec state : graph.states()) {
      text.add("store " + encode(state.name()) + " " + labels.get(graph.stored(state)));
    }
    return text.add("return " + labels.get(change)).toString();
  }

  /** Reads a formula, and throws unless {@link #write} would give exactly this text for it. */
  static FormulaText read(String text) {
    FormulaGraph graph = new FormulaGraph();
    Map<String, Integer> values = new HashMap<>();
    int change = -1;
    for (String statement : text.split(SEPARATOR, -1)) {
      List<String> words = List.of(statement.split(" ", -1));
      try {
        switch (words.getFirst()) {
          case "store" -> graph.store(decode(words.get(1)), lookUp(values, words.get(2)));
          case "return" -> change = lookUp(values, words.get(1));
          default ->
              values.put(
                  words.getFirst(),
                  readNode(graph, words.get(2), words.subList(3, words.size()), values));
        }
      } catch (IllegalArgumentException | IndexOutOfBoundsException e) {
        throw new IllegalArgumentException(
            "The saved formula is damaged at '%.80s'".formatted(statement), e);
      }
    }
    FormulaText formula = new FormulaText(graph, change);
    if (change < 0 || !formula.write().equals(text)) {
      throw new IllegalArgumentException(
          "The saved formula is damaged: it is not one that Rule.custom writes");
    }
    return formula;
  }

  private static int readNode(
      FormulaGraph graph, String name, List<String> words, Map<String, Integer> values) {
    Operation operation = Operation.valueOf(name.toUpperCase(Locale.ROOT));
    return switch (operation) {
      case CONSTANT -> graph.constant(Double.parseDouble(words.getFirst()));
      case SETTING -> graph.setting(decode(words.getFirst()));
      case STATE ->
          graph.state(
              decode(words.getFirst()),
              words.get(1).equals(SIGNED),
              Double.parseDouble(words.get(2)));
      default -> {
        if (!operation.canBeRecorded() || words.size() != operation.arity) {
          throw new IllegalArgumentException(
              "No operation " + name + " takes " + words.size() + " operands");
        }
        yield graph.apply(
            operation, words.stream().mapToInt(label -> lookUp(values, label)).toArray());
      }
    };
  }

  private static int lookUp(Map<String, Integer> values, String label) {
    Integer value = values.get(label);
    if (value == null) {
      throw new IllegalArgumentException(label + " is not defined before its use");
    }
    return value;
  }

  private static List<String> describe(StateSpec state) {
    return List.of(
        encode(state.name()),
        state.isSigned() ? SIGNED : NON_NEGATIVE,
        Double.toString(state.initial()));
  }

  private static String encode(String name) {
    return URLEncoder.encode(name, UTF_8);
  }

  private static String decode(String word) {
    return URLDecoder.decode(word, UTF_8);
  }
}
