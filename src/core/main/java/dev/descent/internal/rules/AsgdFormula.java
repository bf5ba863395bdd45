package dev.descent.internal.rules;

import dev.descent.Asgd;
import dev.descent.internal.cpu.trace.Floats;
import java.util.OptionalDouble;

/** {@link Asgd}. */
record AsgdFormula(Asgd rule) implements Formula.Averaging {
  @Override
  public Floats update(Element e) {
    Floats stepSize = e.coefficient((_, t, history) -> stepSize(history.previousRate(), t));
    Floats change = stepSize.mul(e.gradient().add(e.constant(rule.decay()).mul(e.weight())));
    // Dropping the old average while the share is 1 makes the new one an exact copy.
    Floats old = e.coefficient((_, t) -> share(t) < 1 ? 1 : 0).mul(e.state(averageState()));
    Floats share = e.coefficient((_, t) -> share(t));
    e.store(averageState(), old.add(share.mul(e.weight().sub(change).sub(old))));
    return change;
  }

  @Override
  public String averageState() {
    return "iterateAverage";
  }

  @Override
  public OptionalDouble offsetFactor() {
    return OptionalDouble.empty();
  }

  private double stepSize(double rate, long step) {
    return rate / fractionalPower(1 + rule.decay() * rate * (step - 1), rule.power());
  }

  private double share(long step) {
    return 1 / Math.max(1, step - 1 - rule.averagingStart());
  }

  /** Takes one root for each bit of an exponent from 0 to 1, which every back end rounds alike. */
  private static double fractionalPower(double base, double exponent) {
    double result = 1;
    for (; exponent > 0 && base > 1; exponent *= 2, base = Math.sqrt(base)) {
      if (exponent >= 1) {
        result *= base;
        exponent -= 1;
      }
    }
    return result;
  }
}
