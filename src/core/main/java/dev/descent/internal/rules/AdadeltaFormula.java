package dev.descent.internal.rules;

import static dev.descent.internal.rules.Terms.averageSquare;

import dev.descent.Adadelta;
import dev.descent.internal.cpu.trace.Floats;

/** {@link Adadelta}. */
record AdadeltaFormula(Adadelta rule) implements Formula {
  @Override
  public Floats update(Element e) {
    Floats epsilon = e.constant(rule.epsilon());
    Floats g = e.gradient();
    Floats cache = averageSquare(e, "cache", rule.rho(), g);
    Floats d = g.div(cache.add(epsilon).sqrt()).mul(e.state("delta").add(epsilon).sqrt());
    averageSquare(e, "delta", rule.rho(), d);
    return e.rate().mul(d);
  }
}
