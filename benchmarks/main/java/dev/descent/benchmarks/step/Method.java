package dev.descent.benchmarks.step;

import dev.descent.Adafactor;
import dev.descent.Lamb;
import dev.descent.Rule;
import java.util.List;
import java.util.Locale;

/** A rule at its defaults. */
record Method(Rule rule) {
  /** Small enough that any number of steps along one gradient keeps the weights ordinary. */
  private static final double RATE = 1e-4;

  static final Method ADAMW = new Method(Rule.adamW(RATE));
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

  String label() {
    return rule.name().toLowerCase(Locale.ROOT);
  }
}
