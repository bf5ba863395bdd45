package dev.descent;

import dev.descent.internal.custom.CustomProgram;
import dev.descent.internal.custom.FormulaGraph;
import dev.descent.internal.custom.FormulaText;
import dev.descent.internal.custom.Operation;
import dev.descent.internal.settings.Records;
import dev.descent.internal.settings.Require;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * A user's own element-wise rule, from {@link Rule#custom}. Weight decay is g += wθ, or θ ×= 1 − λw
 * after {@link #withDecoupledWeightDecay}.
 *
 * <p>Its {@link #settings} hold the formula as text, so {@link Rule#of} restores it without the
 * user's code.
 *
 * @param formula the recorded operations, in a form that is the same in every JVM
 * @param ownSettings the numbers that the formula can read by name
 */
public record CustomRule(
    double learningRate,
    double weightDecay,
    boolean maximize,
    boolean decoupledWeightDecay,
    boolean cautiousDecay,
    String name,
    String formula,
    Map<String, Double> ownSettings)
    implements Rule.Typed<CustomRule>, Options.HasDecayChoice<CustomRule> {
  /** The key that only the settings of a custom rule have. */
  static final String FORMULA = "formula";

  /** The settings of every custom rule. */
  private static final List<String> SHARED =
      List.of(
          "learningRate",
          "weightDecay",
          "maximize",
          "decoupledWeightDecay",
          "cautiousDecay",
          FORMULA);

  /** Where a run's settings are saved, this key holds the rule's name. */
  private static final String RULE = "rule";

  private static final int MAX_NAME_LENGTH = 100;

  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#custom}.
   */
  @Deprecated
  public CustomRule {
    Require.basics(learningRate, weightDecay);
    Require.decoupledIfCautious(decoupledWeightDecay, cautiousDecay);
    checkName("A rule's name", name);
    ownSettings.forEach(CustomRule::checkSetting);
    ownSettings = Collections.unmodifiableMap(new TreeMap<>(ownSettings));
    for (String setting : CustomProgram.of(formula).settings()) {
      checkKnown(setting, ownSettings.keySet());
    }
  }

  /** Implements {@link Rule#custom}. */
  static CustomRule record(
      String name,
      double learningRate,
      Map<String, ? extends Number> settings,
      Function<Element, Value> formula) {
    Map<String, Double> numbers = numbers(settings);
    Element element = new Element(numbers.keySet());
    try {
      int change = element.own(formula.apply(element)).index();
      String text = new FormulaText(element.graph(), change).write();
      return new CustomRule(learningRate, 0, false, false, false, name, text, numbers);
    } finally {
      element.isRecording = false;
    }
  }

  /** Implements {@link Rule#of}, for settings that have a formula. */
  static CustomRule restore(String name, Map<String, ?> settings) {
    if (!(settings.get(FORMULA) instanceof String formula)) {
      throw new IllegalArgumentException(
          "'formula' is " + settings.get(FORMULA) + "; it must be a String");
    }
    Map<String, ?> own = new HashMap<>(settings);
    own.keySet().removeAll(SHARED);
    return new CustomRule(0, 0, false, false, false, name, formula, numbers(own))
        .withSettings(settings);
  }

  /**
   * Returns one of the formula's own settings.
   *
   * @throws IllegalArgumentException if there is none of that name
   */
  public double setting(String name) {
    checkKnown(name, ownSettings.keySet());
    return Objects.requireNonNull(ownSettings.get(name));
  }

  /** Returns the settings that every custom rule has, the formula among them, and then its own. */
  @Override
  public Map<String, Object> settings() {
    Map<String, Object> settings = Records.toMap(this);
    settings.keySet().retainAll(SHARED);
    settings.putAll(ownSettings);
    return settings;
  }

  @Override
  public CustomRule withSettings(Map<String, ?> changes) {
    Map<String, Object> components = new HashMap<>();
    Map<String, Object> own = new HashMap<>(ownSettings);
    changes.forEach(
        (setting, value) -> {
          if (!own.containsKey(setting) && (setting == null || !SHARED.contains(setting))) {
            throw new IllegalArgumentException(
                "%s has the settings %s, not [%s]".formatted(name, settings().keySet(), setting));
          }
          (own.containsKey(setting) ? own : components).put(setting, value);
        });
    components.put("ownSettings", numbers(own));
    return (CustomRule) Records.withAll(this, components);
  }

  /** Shows a digest in place of the formula. */
  @Override
  public String toString() {
    Map<String, Object> settings = settings();
    settings.put(FORMULA, CustomProgram.of(formula).digest());
    return name + settings;
  }

  private static Map<String, Double> numbers(Map<String, ?> settings) {
    Map<String, Double> numbers = new LinkedHashMap<>();
    settings.forEach(
        (name, value) -> {
          if (!(value instanceof Number number)) {
            throw new IllegalArgumentException(
                "'%s' is %s; it must be a number".formatted(name, value));
          }
          numbers.put(name, number.doubleValue());
        });
    return numbers;
  }

  private static void checkSetting(String name, double value) {
    checkName("A setting's name", name);
    if (SHARED.contains(name) || name.equals(RULE)) {
      throw new IllegalArgumentException(
          "A setting of your own cannot be called '%s': every custom rule has '%s' and %s"
              .formatted(name, RULE, SHARED));
    }
    Require.finite(name, value);
  }

  private static void checkName(String what, @Nullable String name) {
    if (name == null || name.isBlank() || name.length() > MAX_NAME_LENGTH) {
      throw new IllegalArgumentException(
          "%s is '%s'; it must be text of 1 to %d characters"
              .formatted(what, name, MAX_NAME_LENGTH));
    }
  }

  private static void checkKnown(String setting, Set<String> known) {
    if (setting == null || !known.contains(setting)) {
      throw new IllegalArgumentException(
          "The setting '%s' is unknown; the rule's own settings are %s"
              .formatted(setting, known.stream().sorted().toList()));
    }
  }

  /**
   * One element of a parameter, as the formula sees it. It is valid only while the formula runs.
   */
  public static final class Element {
    private final FormulaGraph graph = new FormulaGraph();
    private final Set<String> settings;
    private boolean isRecording = true;

    private Element(Set<String> settings) {
      this.settings = settings;
    }

    /**
     * Returns the gradient, after unscaling, clipping, {@code maximize} and coupled weight decay.
     */
    public Value gradient() {
      return new Value(this, graph().apply(Operation.GRADIENT));
    }

    /** Returns the weight before this step. For a 16-bit weight with a master, it is the master. */
    public Value weight() {
      return new Value(this, graph().apply(Operation.WEIGHT));
    }

    /** Returns the group's learning rate, times the schedule's factor. */
    public Value learningRate() {
      return new Value(this, graph().apply(Operation.LEARNING_RATE));
    }

    /** Returns the parameter's own step count, which is 1 in its first step. */
    public Value step() {
      return new Value(this, graph().apply(Operation.STEP));
    }

    /**
     * Returns one of the settings that {@link Rule#custom} was given. It can change between steps.
     */
    public Value setting(String name) {
      checkKnown(name, settings);
      return new Value(this, graph().setting(name));
    }

    /** Returns a finite number that is part of the formula, and so cannot change. */
    public Value constant(double number) {
      return new Value(this, graph().constant(number));
    }

    /**
     * Returns a state as the previous step left it, even after {@link #store}. It starts at 0. The
     * formula must store every state that it reads.
     */
    public Value state(String name) {
      return state(name, 0);
    }

    /** As {@link #state(String)}, for a state that starts at {@code initial}. */
    public Value state(String name, double initial) {
      checkName("A state's name", name);
      return new Value(this, graph().state(name, true, initial));
    }

    /**
     * As {@link #state(String)}, for a state that is never negative, such as a second moment.
     * Compact storage keeps the small values of such a state, where it may round those of another
     * to 0. Storing a negative value counts as storing a NaN.
     */
    public Value nonNegativeState(String name) {
      return nonNegativeState(name, 0);
    }

    /** As {@link #nonNegativeState(String)}, for a state that starts at {@code initial}. */
    public Value nonNegativeState(String name, double initial) {
      checkName("A state's name", name);
      return new Value(this, graph().state(name, false, initial));
    }

    /** Sets the value that a state will have in the next step, and returns that value. */
    public Value store(String name, Value value) {
      checkName("A state's name", name);
      graph().store(name, own(value).index());
      return value;
    }

    FormulaGraph graph() {
      if (!isRecording) {
        throw fromAnotherRule();
      }
      return graph;
    }

    /** Returns a value, after checking that it is one of this formula's. */
    Value own(@Nullable Value value) {
      if (value == null) {
        throw new IllegalArgumentException("The formula uses or returns null in place of a Value");
      }
      if (!value.element().equals(this)) {
        throw fromAnotherRule();
      }
      return value;
    }

    private static IllegalArgumentException fromAnotherRule() {
      return new IllegalArgumentException(
          "This value is from another rule's formula; a Value can be used only inside the formula that made it");
    }
  }
}
