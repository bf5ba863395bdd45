package dev.descent.internal.cpu;

import dev.descent.Stages;
import dev.descent.internal.cpu.frame.Coefficients;
import dev.descent.internal.cpu.frame.CompiledPasses;
import dev.descent.internal.cpu.frame.LoopSignature;
import dev.descent.internal.plan.RuleSpec;
import java.util.HashMap;
import java.util.Map;

/** Caches prepared rules, and compiles loops only when new settings need different ones. */
final class PreparedRuleCache {
  /** Of a rule's numeric settings, only whether its weight decay is 0 changes its loops. */
  private record LoopKey(LoopSignature built, boolean decays) {}

  private record RuleKey(LoopSignature built, RuleSpec rule) {}

  private final Stages stages;
  private final Map<LoopKey, CompiledPasses> loops = new HashMap<>();
  private final Map<RuleKey, PreparedRule> preparedRules = new HashMap<>();

  PreparedRuleCache(Stages stages) {
    this.stages = stages;
  }

  /** Returns the prepared rule for a signature and the rule's present settings. */
  PreparedRule get(LoopSignature built, RuleSpec rule) {
    return preparedRules.computeIfAbsent(
        new RuleKey(built, rule),
        _ -> {
          LoopKey key = new LoopKey(built, rule.rule().weightDecay() != 0);
          CompiledPasses passes =
              loops.computeIfAbsent(key, _ -> CompiledPasses.of(built.withRule(rule), stages));
          return new PreparedRule(built, passes, new Coefficients(rule, built.sparse(), stages));
        });
  }

  /** Drops the prepared rules but keeps the loops, so that old settings take no memory. */
  void forgetSettings() {
    preparedRules.clear();
  }
}
