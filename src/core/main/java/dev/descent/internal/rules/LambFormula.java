package dev.descent.internal.rules;

import static dev.descent.internal.rules.Terms.average;
import static dev.descent.internal.rules.Terms.averageSquare;
import static dev.descent.internal.rules.Terms.correction;

import dev.descent.Lamb;
import dev.descent.internal.cpu.trace.Floats;

/** {@link Lamb}. */
record LambFormula(Lamb rule) implements Formula.WholeTensor {
  @Override
  public Floats direction(Element e) {
    Floats firstMoment = average(e, "firstMoment", rule.beta1(), e.gradient());
    Floats secondMoment = averageSquare(e, "secondMoment", rule.beta2(), e.gradient());
    Floats unbias = e.coefficient((_, t) -> rootBias(t) / correction(rule.beta1(), t));
    Floats epsilon = e.coefficient((_, t) -> rule.epsilon() * rootBias(t));
    Floats adam = unbias.mul(firstMoment.div(secondMoment.sqrt().add(epsilon)));
    return adam.add(e.constant(rule.weightDecay()).mul(e.weight()));
  }

  /** The trust ratio. */
  @Override
  public double tensorFactor(double directionSquares, double weightSquares, long size) {
    return directionSquares > 0 && weightSquares > 0
        ? Math.sqrt(weightSquares / directionSquares)
        : 1;
  }

  @Override
  public Floats update(Element e) {
    return e.rate().mul(e.tensorFactor()).mul(direction(e));
  }

  private double rootBias(long step) {
    return Math.sqrt(correction(rule.beta2(), step));
  }
}
