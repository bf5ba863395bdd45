package dev.descent.internal.optimizer;

import dev.descent.OptimizerSpec;
import dev.descent.Rule;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.rules.Definition;
import dev.descent.internal.rules.Rules;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The settings that can change between steps: each group's rule, and the gradient scale. */
final class MutableSettings {
  private final OptimizerSpec built;
  private final int workers;

  /**
   * A rule's learning rate may be stale: setting a rate writes only {@link #rates}, to avoid
   * allocating.
   */
  private final Rule[] rules;

  /** Those of the rules as they were built. */
  private final Definition.@Nullable StateSwitch[] stateSwitches;

  private final double[] rates;
  private double gradientScale;

  MutableSettings(OptimizerSpec built, int workers) {
    this.built = built;
    this.workers = workers;
    rules = built.groups().stream().map(OptimizerSpec.Group::rule).toArray(Rule[]::new);
    stateSwitches =
        Arrays.stream(rules)
            .map(rule -> Rules.definition(rule).stateSwitch())
            .toArray(Definition.StateSwitch[]::new);
    rates = Arrays.stream(rules).mapToDouble(Rule::learningRate).toArray();
    gradientScale = built.stages().gradientScale();
  }

  OptimizerSpec built() {
    return built;
  }

  int groups() {
    return rules.length;
  }

  /** Returns the array itself, not a copy. */
  double[] rates() {
    return rates;
  }

  Rule rule(int group) {
    if (rules[group].learningRate() != rates[group]) {
      rules[group] = rules[group].withLearningRate(rates[group]);
    }
    return rules[group];
  }

  void setRule(int group, Rule rule) {
    rules[group] = rule;
    rates[group] = rule.learningRate();
  }

  double gradientScale() {
    return gradientScale;
  }

  void setGradientScale(double scale) {
    gradientScale = scale;
  }

  /** Returns the factor that the engine applies, which also turns the workers' sum into a mean. */
  double engineGradientScale() {
    return gradientScale / workers;
  }

  /**
   * Returns a group's present rule for the engine, with the states that the group was built with.
   */
  RuleSpec spec(int group) {
    Rule rule = rule(group);
    Definition.StateSwitch first = stateSwitches[group];
    if (first != null && first.isOn() && !isStateOn(rule)) {
      // This is 0 in fp32, but the state stays in use.
      rule = rule.withSetting(first.setting(), Double.MIN_VALUE);
    }
    return Rules.spec(rule);
  }

  /** Throws unless a rule differs from the group's in numeric settings alone. */
  void checkChange(int group, Rule rule) {
    Rule first = built.groups().get(group).rule();
    if (rule.getClass() != first.getClass() || !rule.name().equals(first.name())) {
      throw refuse(group, "it is " + first.name() + ", not " + rule.name());
    }
    Rules.checkEpsilon(rule);
    Map<String, Object> options = first.settings();
    Map<String, Object> settings = rule.settings();
    settings.forEach(
        (name, value) -> {
          if ((value instanceof Boolean || value instanceof String || value instanceof List)
              && !value.equals(options.get(name))) {
            // A formula's text is too long to show.
            String was =
                name.equals("formula") ? "another formula" : name + " " + options.get(name);
            throw refuse(group, "it was built with " + was);
          }
        });
    if (!settings.keySet().equals(options.keySet())) { // A custom rule names its own.
      throw refuse(
          group,
          "it was built with the settings %s, not %s"
              .formatted(options.keySet(), settings.keySet()));
    }
    Definition.StateSwitch state = stateSwitches[group];
    if (state != null && !state.isOn() && isStateOn(rule)) {
      throw refuse(
          group,
          "%1$s needs a %2$s, which it was built without. Build it with a %1$s above 0, which you may then set to 0"
              .formatted(state.setting(), state.state()));
    }
  }

  /** Returns whether a rule changes settings that are fixed when an engine is built. */
  boolean needsNewEngine(int group, Rule rule) {
    Object next = Rules.definition(rule).engineSettings();
    return next != null && !next.equals(Rules.definition(rules[group]).engineSettings());
  }

  private static boolean isStateOn(Rule rule) {
    Definition.StateSwitch state = Rules.definition(rule).stateSwitch();
    return state != null && state.isOn();
  }

  private static IllegalArgumentException refuse(int group, String reason) {
    return new IllegalArgumentException(
        "Only the numeric settings of group %d's rule can change: %s".formatted(group, reason));
  }
}
