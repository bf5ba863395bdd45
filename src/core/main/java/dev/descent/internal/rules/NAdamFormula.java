package dev.descent.internal.rules;

import static dev.descent.internal.rules.Terms.average;
import static dev.descent.internal.rules.Terms.averageSquare;
import static dev.descent.internal.rules.Terms.correction;
import static dev.descent.internal.rules.Terms.power;

import dev.descent.NAdam;
import dev.descent.internal.cpu.trace.Floats;

/** {@link NAdam}. */
record NAdamFormula(NAdam rule) implements Formula {
  @Override
  public Floats update(Element e) {
    Floats firstMoment = average(e, "firstMoment", rule.beta1(), e.gradient());
    Floats secondMoment = averageSquare(e, "secondMoment", rule.beta2(), e.gradient());
    double fade = fadePerStep(rule);
    Floats ofGradient =
        e.coefficient(
            (rate, t) -> rate * rootBias(t) * (1 - momentum(fade, t)) / (1 - product(fade, t)));
    Floats ofMoment =
        e.coefficient(
            (rate, t) ->
                rate
                    * rootBias(t)
                    * momentum(fade, t + 1)
                    / (1 - product(fade, t) * momentum(fade, t + 1)));
    Floats epsilon = e.coefficient((_, t) -> rule.epsilon() * rootBias(t));
    Floats ahead = ofGradient.mul(e.gradient()).add(ofMoment.mul(firstMoment));
    return ahead.div(secondMoment.sqrt().add(epsilon));
  }

  /** Returns 0.96^ψ, worked out in Java alone so that both back ends start from the same bits. */
  static double fadePerStep(NAdam rule) {
    return StrictMath.pow(0.96, rule.momentumDecay());
  }

  private double rootBias(long step) {
    return Math.sqrt(correction(rule.beta2(), step));
  }

  private double momentum(double fade, long step) {
    return rule.beta1() * (1 - 0.5 * power(fade, step));
  }

  /** The product of the momenta so far. It becomes negligible beside 1 after about 50 steps. */
  private double product(double fade, long step) {
    double product = 1;
    for (long i = 1; i <= step && product > 0x1p-54; i++) {
      product *= momentum(fade, i);
    }
    return product;
  }
}
