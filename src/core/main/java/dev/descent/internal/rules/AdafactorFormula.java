package dev.descent.internal.rules;

import dev.descent.Adafactor;
import dev.descent.internal.cpu.trace.Floats;

/** {@link Adafactor}. Its work array holds 1 / √V. */
record AdafactorFormula(Adafactor rule) implements Formula.WholeTensor {
  @Override
  public WorkSource work() {
    return WorkSource.FROM_GRADIENT_SQUARES;
  }

  @Override
  public Floats direction(Element e) {
    Floats limit = e.constant(rule.t5Form() ? Float.MAX_VALUE : 1 / rule.epsilon());
    Floats inverseRoot = e.work();
    return e.gradient().mul(inverseRoot.blend(limit, limit.lt(inverseRoot)));
  }

  @Override
  public double tensorFactor(double directionSquares, double weightSquares, long size) {
    double scale =
        rule.t5Form() ? 1 : Math.max(rule.minimumScale(), Math.sqrt(weightSquares / size));
    return scale / Math.max(1, Math.sqrt(directionSquares / size) / rule.clipThreshold());
  }

  @Override
  public Floats update(Element e) {
    Floats stepSize =
        e.coefficient(
            (rate, t) -> rule.t5Form() ? rate : Math.min(rate, 1 / Math.sqrt((double) t)));
    return stepSize.mul(e.tensorFactor()).mul(direction(e));
  }
}
