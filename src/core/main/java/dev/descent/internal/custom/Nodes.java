package dev.descent.internal.custom;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** A growing list of nodes, each known by its index. Equal nodes are kept once. */
final class Nodes {
  /** How often a value can change. */
  enum Level {
    CONSTANT,
    STEP,
    ELEMENT
  }

  private final List<Node> nodes = new ArrayList<>();
  private final List<Level> levels = new ArrayList<>();
  private final Map<Node, Integer> indices = new HashMap<>();

  int add(Node node) {
    return indices.computeIfAbsent(
        node,
        _ -> {
          levels.add(
              switch (node.operation()) {
                case GRADIENT, WEIGHT, STATE -> Level.ELEMENT;
                case STEP, LEARNING_RATE, SETTING -> Level.STEP;
                default -> level(node.operands().stream().mapToInt(Integer::intValue).toArray());
              });
          nodes.add(node);
          return nodes.size() - 1;
        });
  }

  int apply(Operation operation, int... operands) {
    return add(new Node(operation, Arrays.stream(operands).boxed().toList(), "", 0));
  }

  int named(Operation operation, String name) {
    return add(new Node(operation, List.of(), name, 0));
  }

  int constant(double number) {
    return add(new Node(Operation.CONSTANT, List.of(), "", number));
  }

  Node get(int index) {
    return nodes.get(index);
  }

  int size() {
    return nodes.size();
  }

  /** Returns the highest level among some nodes. */
  Level level(int... among) {
    return Arrays.stream(among).mapToObj(levels::get).max(Level::compareTo).orElse(Level.CONSTANT);
  }

  /**
   * Returns the nodes that some results need, each after its operands. The order follows from the
   * results alone, and not from that in which the nodes were added.
   */
  List<Integer> neededFor(List<Integer> results) {
    Set<Integer> ordered = new LinkedHashSet<>();
    List<Integer> stack = new ArrayList<>(results.reversed());
    while (!stack.isEmpty()) {
      int top = stack.getLast();
      get(top).operands().stream()
          .filter(operand -> !ordered.contains(operand))
          .findFirst()
          .ifPresentOrElse(stack::add, () -> ordered.add(stack.removeLast()));
    }
    return List.copyOf(ordered);
  }
}
