package dev.descent.internal.rules;

import dev.descent.Momentum;
import dev.descent.internal.cpu.trace.Floats;

/** {@link Momentum}. */
record MomentumFormula(Momentum rule) implements Formula {
  @Override
  public Floats update(Element e) {
    boolean inVelocity = rule.learningRateInVelocity();
    Floats gradientFactor =
        e.coefficient((rate, t) -> (t == 1 ? 1 : 1 - rule.dampening()) * (inVelocity ? -rate : 1));
    Floats stepSize = e.coefficient((rate, _) -> inVelocity ? -1 : rate);
    Floats kept = e.constant(rule.momentum()).mul(e.state("velocity"));
    Floats velocity = e.store("velocity", kept.add(gradientFactor.mul(e.gradient())));
    return stepSize.mul(velocity);
  }
}
