package dev.descent.dl4j;

import dev.descent.Adam;
import dev.descent.AdamW;
import dev.descent.Options;
import dev.descent.Rule;
import dev.descent.RuleDescriptor;
import dev.descent.Sgd;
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
 * @param updater the variable's, with the terms that cost nothing folded into its weight decay
 * @param unfused the other terms, each of which DL4J adds to the gradient
 */
record Penalties(DescentUpdater updater, List<Regularization> unfused) {
  static Penalties of(String name, DescentUpdater updater, List<Regularization> terms) {
    Rule rule = updater.rule();
    List<Regularization> unfused = new ArrayList<>();
    for (Regularization term : terms) {
      Rule folded = fold(rule, term);
      if (folded != null) {
        rule = folded;
      } else if (term.applyStep() == Regularization.ApplyStep.BEFORE_UPDATER) {
        unfused.add(term);
      } else {
        throw Variable.refuse(
            name,
            term
                + " cannot be fused with "
                + rule
                + ". Use l2, or a constant weightDecay that applies the learning rate, with SGD,"
                + " Adam, AdamW, NAdam, RAdam, Lion or Muon");
      }
    }
    return new Penalties(updater.with(rule), unfused);
  }

  private static @Nullable Rule fold(Rule rule, Regularization term) {
    if (term instanceof L2Regularization l2 && l2.getL2() instanceof FixedSchedule fixed) {
      boolean coupled = rule.descriptor().decay() == RuleDescriptor.Decay.COUPLED;
      return coupled && !rule.maximize() ? addDecay(rule, fixed) : null;
    }
    if (term instanceof WeightDecay decay
        && decay.isApplyLR()
        && decay.getCoeff() instanceof FixedSchedule fixed) {
      Rule decoupled = decoupled(rule);
      return decoupled == null ? null : addDecay(decoupled, fixed);
    }
    return null;
  }

  /** Returns the same rule in a form whose decay is θ −= λwθ, if it has one. */
  private static @Nullable Rule decoupled(Rule rule) {
    if (rule instanceof Sgd || rule.descriptor().decay() == RuleDescriptor.Decay.DECOUPLED) {
      return rule;
    }
    return switch (rule) {
      case Adam a when a.weightDecay() == 0 ->
          new AdamW(
              a.learningRate(),
              0,
              a.maximize(),
              a.beta1(),
              a.beta2(),
              a.epsilon(),
              a.epsilonInsideRoot(),
              a.biasCorrection(),
              a.amsGrad());
      case Options.HasDecayChoice<?> choice when rule.weightDecay() == 0 ->
          choice.withDecoupledWeightDecay();
      default -> null;
    };
  }

  private static Rule addDecay(Rule rule, FixedSchedule coefficient) {
    return rule.withWeightDecay(rule.weightDecay() + coefficient.getValue());
  }
}
