package dev.descent.internal.cpu;

import dev.descent.Stages;
import dev.descent.internal.cpu.frame.Coefficients;
import dev.descent.internal.cpu.frame.Passes;
import dev.descent.internal.cpu.frame.Variant;
import dev.descent.internal.plan.RuleSpec;
import java.util.HashMap;
import java.util.Map;

/** Makes recipes, and traces loops only when a rule's new settings need other ones. */
final class Recipes {
  /** Of a rule's numeric settings, only whether its weight decay is 0 changes its loops. */
  private record LoopKey(Variant built, boolean decays) {}

  private record RecipeKey(Variant built, RuleSpec rule) {}

  private final Stages stages;
  private final Map<LoopKey, Passes> loops = new HashMap<>();
  private final Map<RecipeKey, Recipe> recipes = new HashMap<>();

  Recipes(Stages stages) {
    this.stages = stages;
  }

  /** Returns the recipe of a variant whose rule now has other settings, or the same. */
  Recipe get(Variant built, RuleSpec rule) {
    return recipes.computeIfAbsent(
        new RecipeKey(built, rule),
        _ -> {
          LoopKey key = new LoopKey(built, rule.rule().weightDecay() != 0);
          Passes passes = loops.computeIfAbsent(key, _ -> Passes.of(built.withRule(rule), stages));
          return new Recipe(built, passes, new Coefficients(rule, built.sparse(), stages));
        });
  }

  /** Forgets the recipes but not the loops, so that settings of the past take no memory. */
  void forgetSettings() {
    recipes.clear();
  }
}
