package dev.descent.internal.rules;

import dev.descent.Nesterov;
import dev.descent.internal.cpu.trace.Floats;

/** {@link Nesterov}. */
record NesterovFormula(Nesterov rule) implements Formula {
  @Override
  public Floats update(Element e) {
    boolean inVelocity = rule.learningRateInVelocity();
    Floats momentum = e.constant(rule.momentum());
    Floats stepSize = e.coefficient((rate, _) -> inVelocity ? -1 : rate);
    Floats push = e.coefficient((rate, _) -> inVelocity ? -rate : 1).mul(e.gradient());
    Floats velocity = e.store("velocity", momentum.mul(e.state("velocity")).add(push));
    return stepSize.mul(push.add(momentum.mul(velocity)));
  }
}
