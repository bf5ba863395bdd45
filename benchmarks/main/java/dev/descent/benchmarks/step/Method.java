package dev.descent.benchmarks.step;

import dev.descent.Adafactor;
import dev.descent.Lamb;
import dev.descent.Rule;
import dev.descent.Value;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** A rule at its defaults. */
record Method(Rule rule) {
  /** Small enough that any number of steps along one gradient keeps the weights ordinary. */
  private static final double RATE = 1e-4;

  static final Method ADAMW = new Method(Rule.adamW(RATE));
  static final Method ADAGRAD = new Method(Rule.adagrad(RATE));
  static final Method MUON = new Method(Rule.muon(RATE));
  static final List<Method> ALL =
      Rule.all().stream().map(rule -> new Method(rule.withLearningRate(RATE))).toList();

  /**
   * Returns the fewest bytes that an fp32 step can move for each element: it reads the gradient,
   * and reads and writes the weight and each state. LAMB takes 24 to update the moments and take
   * the norms, and then 16 to update the weight. Adafactor reads the gradient twice more, and the
   * weight once more. Muon is bound by its matrix products instead.
   */
  int floorBytes() {
    return switch (rule) {
      case Lamb _ -> 40;
      case Adafactor _ -> 24;
      default -> 12 + 8 * rule.descriptor().states().size();
    };
  }

  /** Returns {@link #ADAMW} in its textbook form. */
  static Rule customAdamW() {
    return Rule.custom(
            "adamw",
            RATE,
            Map.of("beta1", 0.9, "beta2", 0.999),
            e -> {
              Value g = e.gradient();
              Value one = e.constant(1);
              Value beta1 = e.setting("beta1");
              Value beta2 = e.setting("beta2");
              Value m = e.store("m", beta1.mul(e.state("m")).add(one.sub(beta1).mul(g)));
              Value v =
                  e.store(
                      "v", beta2.mul(e.nonNegativeState("v")).add(one.sub(beta2).mul(g.square())));
              Value divisor = v.div(one.sub(beta2.pow(e.step()))).sqrt().add(1e-8);
              return e.learningRate().mul(m.div(one.sub(beta1.pow(e.step())))).div(divisor);
            })
        .withDecoupledWeightDecay()
        .withWeightDecay(ADAMW.rule.weightDecay());
  }

  String label() {
    return rule.name().toLowerCase(Locale.ROOT);
  }
}
