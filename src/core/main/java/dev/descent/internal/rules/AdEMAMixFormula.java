package dev.descent.internal.rules;

import static dev.descent.internal.rules.Terms.average;
import static dev.descent.internal.rules.Terms.averageSquare;
import static dev.descent.internal.rules.Terms.correction;

import dev.descent.AdEMAMix;
import dev.descent.internal.cpu.trace.Floats;

/** {@link AdEMAMix}. */
record AdEMAMixFormula(AdEMAMix rule) implements Formula {
  @Override
  public Floats update(Element e) {
    Floats firstMoment = average(e, "firstMoment", rule.beta1(), e.gradient());
    Floats secondMoment = averageSquare(e, "secondMoment", rule.beta2(), e.gradient());
    Floats slowMoment = average(e, "slowMoment", rule.beta3(), e.gradient());
    Floats ofFirst = e.coefficient((rate, t) -> rate * rootBias(t) / correction(rule.beta1(), t));
    Floats ofSlow = e.coefficient((rate, t) -> rate * rootBias(t) * rule.alpha());
    Floats epsilon = e.coefficient((_, t) -> rule.epsilon() * rootBias(t));
    Floats mixed = ofFirst.mul(firstMoment).add(ofSlow.mul(slowMoment));
    return mixed.div(secondMoment.sqrt().add(epsilon));
  }

  private double rootBias(long step) {
    return Math.sqrt(correction(rule.beta2(), step));
  }
}
