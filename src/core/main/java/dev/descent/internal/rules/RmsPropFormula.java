package dev.descent.internal.rules;

import static dev.descent.internal.rules.Terms.average;
import static dev.descent.internal.rules.Terms.averageSquare;
import static dev.descent.internal.rules.Terms.root;
import static dev.descent.internal.rules.Terms.weightedSquare;

import dev.descent.RmsProp;
import dev.descent.internal.cpu.trace.Floats;

/** {@link RmsProp}. */
record RmsPropFormula(RmsProp rule) implements Formula {
  @Override
  public Floats update(Element e) {
    Floats g = e.gradient();
    Floats cache = rule.centered() ? variance(e, g) : averageSquare(e, "cache", rule.rho(), g);
    Floats direction = g.div(root(e, rule, cache));
    if (rule.momentum() > 0) {
      Floats kept = e.constant(rule.momentum()).mul(e.state("velocity"));
      direction = e.store("velocity", kept.add(direction));
    }
    return e.rate().mul(direction);
  }

  /** Equals mean square − mean², but cannot cancel to noise or fall below zero when rounded. */
  private Floats variance(Element e, Floats g) {
    double rho = rule.rho();
    Floats spread = weightedSquare(e.constant(rho * (1 - rho)), g.sub(e.state("mean")));
    average(e, "mean", rho, g);
    return e.store("variance", e.constant(rho).mul(e.state("variance")).add(spread));
  }
}
