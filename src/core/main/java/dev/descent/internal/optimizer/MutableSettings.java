package dev.descent.internal.optimizer;

import dev.descent.Muon;
import dev.descent.OptimizerSpec;
import dev.descent.RmsProp;
import dev.descent.Rule;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.rules.Rules;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** The settings that can change between steps: each group's rule, and the gradient scale. */
final class MutableSettings {
  private final OptimizerSpec built;
  private final int workers;

  /**
   * A rule's learning rate may be stale: setting a rate writes only {@link #rates}, to avoid
   * allocating.
   */
  private final Rule[] rules;

  private final double[] rates;
  private double gradientScale;

  MutableSettings(OptimizerSpec built, int workers) {
    this.built = built;
    this.workers = workers;
    rules = built.groups().stream().map(OptimizerSpec.Group::rule).toArray(Rule[]::new);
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
    Rule first = built.groups().get(group).rule();
    if (rule instanceof RmsProp now && now.momentum() == 0 && ((RmsProp) first).momentum() > 0) {
      rule = now.withMomentum(Double.MIN_VALUE); // 0 in fp32, but the velocity stays in use.
    }
    return Rules.spec(rule);
  }

  /** Throws unless a rule differs from the group's in numeric settings alone. */
  void checkChange(int group, Rule rule) {
    Rule first = built.groups().get(group).rule();
    if (rule.getClass() != first.getClass()) {
      throw refuse(group, "it is " + first.name() + ", not " + rule.name());
    }
    Rules.checkEpsilon(rule);
    Map<String, Object> options = first.settings();
    rule.settings()
        .forEach(
            (name, value) -> {
              if ((value instanceof Boolean || value instanceof String || value instanceof List)
                  && !value.equals(options.get(name))) {
                throw refuse(group, "it was built with " + name + " " + options.get(name));
              }
            });
    if (rule instanceof RmsProp now && now.momentum() > 0 && ((RmsProp) first).momentum() == 0) {
      throw refuse(
          group,
          "momentum needs a velocity, which it was built without. Build it with a momentum above 0,"
              + " which you may then set to 0");
    }
  }

  /**
   * Returns whether Muon's Newton-Schulz settings change, which are fixed when an engine is built.
   */
  boolean needsNewEngine(int group, Rule rule) {
    return rule instanceof Muon next
        && rules[group] instanceof Muon now
        && !next.newtonSchulz().equals(now.newtonSchulz());
  }

  private static IllegalArgumentException refuse(int group, String reason) {
    return new IllegalArgumentException(
        "Only the numeric settings of group %d's rule can change: %s".formatted(group, reason));
  }
}
