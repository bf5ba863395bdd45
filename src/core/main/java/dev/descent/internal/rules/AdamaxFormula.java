package dev.descent.internal.rules;

import static dev.descent.internal.rules.Terms.average;
import static dev.descent.internal.rules.Terms.correction;
import static dev.descent.internal.rules.Terms.peak;

import dev.descent.Adamax;
import dev.descent.internal.cpu.trace.Floats;

/** {@link Adamax}. */
record AdamaxFormula(Adamax rule) implements Formula {
  @Override
  public Floats update(Element e) {
    Floats firstMoment = average(e, "firstMoment", rule.beta1(), e.gradient());
    Floats kept = e.constant(rule.beta2()).mul(e.state("infinityNorm"));
    Floats fresh = e.gradient().abs().add(e.constant(rule.epsilon()));
    Floats infinityNorm = peak(e, "infinityNorm", kept, fresh);
    Floats stepSize = e.coefficient((rate, t) -> rate / correction(rule.beta1(), t));
    return stepSize.mul(firstMoment.div(infinityNorm));
  }
}
