package dev.descent.dl4j;

import dev.descent.Rule;
import dev.descent.RuleDescriptor.Decay;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.learning.regularization.L2Regularization;
import org.nd4j.linalg.learning.regularization.Regularization;
import org.nd4j.linalg.learning.regularization.WeightDecay;
import org.nd4j.linalg.schedule.FixedSchedule;

/**
 * A variable's regularization, split into what its rule can do and what DL4J must do first.
 *
 * @param rule the variable's, with the terms that can be fused added to its weight decay
 * @param unfused the other terms, each of which DL4J adds to the gradient
 */
record Penalties(Rule rule, List<Regularization> unfused) {
  static Penalties of(Rule rule, List<Regularization> terms) {
    List<Regularization> unfused = new ArrayList<>();
    for (Regularization term : terms) {
      Rule fused = fuse(rule, term);
      if (fused == null) {
        unfused.add(term);
      } else {
        rule = fused;
      }
    }
    return new Penalties(rule, unfused);
  }

  /**
   * Returns the error message for a term that DL4J applies after the updater, or null if there is
   * none.
   */
  @Nullable String refusal() {
    for (Regularization term : unfused) {
      if (term.applyStep() != Regularization.ApplyStep.BEFORE_UPDATER) {
        return "%s cannot be fused with %s. Use l2, or a constant weightDecay that applies the learning rate, with SGD, Adam or a rule whose decay can be decoupled"
            .formatted(term, rule);
      }
    }
    return null;
  }

  private static @Nullable Rule fuse(Rule rule, Regularization term) {
    if (term instanceof L2Regularization l2 && l2.getL2() instanceof FixedSchedule fixed) {
      boolean coupled = rule.descriptor().decay() == Decay.COUPLED;
      return coupled && !rule.maximize() ? addDecay(rule, fixed) : null;
    }
    if (term instanceof WeightDecay decay
        && decay.isApplyLR()
        && decay.getCoeff() instanceof FixedSchedule fixed) {
      Rule decoupled = rule.descriptor().decoupledForm();
      return decoupled == null ? null : addDecay(decoupled, fixed);
    }
    return null;
  }

  private static Rule addDecay(Rule rule, FixedSchedule coefficient) {
    return rule.withWeightDecay(rule.weightDecay() + coefficient.getValue());
  }
}
