package dev.descent.internal.custom;

import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.StateSpec;
import dev.descent.internal.settings.Require;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/** Records a formula as its user writes it, and refuses mistakes. A value is a node's index. */
public final class FormulaGraph {
  /** Ends a loop that has run away. The limits of {@link CustomProgram} are the ones that count. */
  private static final int MAX_NODES = 1000;

  final Nodes nodes = new Nodes();
  private final Map<String, StateSpec> states = new TreeMap<>();
  private final Map<String, Integer> stored = new HashMap<>();

  public int apply(Operation operation, int... operands) {
    return checked(nodes.apply(operation, operands));
  }

  public int constant(double number) {
    Require.that(Double.isFinite(number), "A constant of the formula", number, "finite");
    return checked(nodes.constant(number));
  }

  public int setting(String name) {
    return checked(nodes.named(Operation.SETTING, name));
  }

  public int state(String name, boolean isSigned, double initial) {
    if (name.isEmpty() || name.contains("/") || Layout.isReserved(name)) {
      throw new IllegalArgumentException(
          "A state cannot be called '%s'. Its name must not be empty, have a slash, end in Scale or be one of %s"
              .formatted(name, Layout.RESERVED_NAMES));
    }
    String start = "The initial value of the state '" + name + "'";
    if (isSigned) {
      Require.finite(start, initial);
    } else {
      Require.nonNegative(start, initial);
    }
    StateSpec state = isSigned ? StateSpec.signed(name) : StateSpec.unsigned(name);
    StateSpec declared = state.startingAt(initial + 0.0); // The sum turns -0 into 0.
    if (!states.computeIfAbsent(name, _ -> declared).equals(declared)) {
      throw new IllegalArgumentException(
          "The formula reads the state '%s' in two ways; use the same method and initial value each time"
              .formatted(name));
    }
    if (states.size() > RuleSpec.MAX_STATES) {
      throw new IllegalArgumentException(
          "The formula has the states %s; a rule may have at most %d"
              .formatted(states.keySet(), RuleSpec.MAX_STATES));
    }
    return checked(nodes.named(Operation.STATE, name));
  }

  public void store(String name, int value) {
    if (!states.containsKey(name)) {
      throw new IllegalArgumentException(
          "The formula stores '%s', but the states that it has read are %s; read it first, with state or nonNegativeState"
              .formatted(name, states.keySet()));
    }
    if (stored.putIfAbsent(name, value) != null) {
      throw new IllegalArgumentException("The formula stores the state '" + name + "' twice");
    }
  }

  /** Returns the states in the order of custom.cu: the signed ones first, and each kind by name. */
  List<StateSpec> states() {
    return states.values().stream()
        .sorted(Comparator.comparing(state -> !state.isSigned()))
        .toList();
  }

  StateSpec stateCalled(String name) {
    return Objects.requireNonNull(states.get(name));
  }

  /** Returns a state's new value. */
  int stored(StateSpec state) {
    Integer value = stored.get(state.name());
    if (value == null) {
      throw new IllegalArgumentException(
          "The formula never stores the state '%1$s'; call store(\"%1$s\", value)"
              .formatted(state.name()));
    }
    return value;
  }

  private static int checked(int index) {
    if (index >= MAX_NODES) {
      throw new IllegalArgumentException(
          "The formula has too many operations: more than " + MAX_NODES);
    }
    return index;
  }
}
