package dev.descent.internal.rules;

import static dev.descent.internal.rules.Terms.average;
import static dev.descent.internal.rules.Terms.mix;

import dev.descent.Muon;
import dev.descent.internal.cpu.trace.Floats;

/** {@link Muon}. Its work array holds the orthogonalized direction, times the rate's adjustment. */
record MuonFormula(Muon rule) implements Formula.WholeTensor {
  @Override
  public WorkSource work() {
    return WorkSource.FROM_DIRECTION;
  }

  @Override
  public Floats direction(Element e) {
    Floats velocity = average(e, "velocity", rule.momentum(), e.gradient());
    return rule.nesterov() ? mix(e, rule.momentum(), velocity, e.gradient()) : velocity;
  }

  @Override
  public Floats update(Element e) {
    average(e, "velocity", rule.momentum(), e.gradient());
    return e.rate().mul(e.work());
  }
}
