package dev.descent.internal.rules;

import static dev.descent.internal.rules.Terms.average;
import static dev.descent.internal.rules.Terms.mix;
import static dev.descent.internal.rules.Terms.sign;

import dev.descent.Lion;
import dev.descent.internal.cpu.trace.Floats;

/** {@link Lion}. */
record LionFormula(Lion rule) implements Formula {
  @Override
  public Floats update(Element e) {
    Floats blend = mix(e, rule.beta1(), e.state("firstMoment"), e.gradient());
    average(e, "firstMoment", rule.beta2(), e.gradient());
    return e.rate().mul(sign(blend));
  }
}
