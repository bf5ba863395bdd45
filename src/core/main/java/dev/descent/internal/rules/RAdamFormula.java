package dev.descent.internal.rules;

import static dev.descent.internal.rules.Terms.average;
import static dev.descent.internal.rules.Terms.averageSquare;
import static dev.descent.internal.rules.Terms.correction;
import static dev.descent.internal.rules.Terms.power;

import dev.descent.RAdam;
import dev.descent.internal.cpu.trace.Floats;

/** {@link RAdam}. */
record RAdamFormula(RAdam rule) implements Formula {
  @Override
  public Floats update(Element e) {
    Floats firstMoment = average(e, "firstMoment", rule.beta1(), e.gradient());
    Floats secondMoment = averageSquare(e, "secondMoment", rule.beta2(), e.gradient());
    // One of the two is zero: the first steps are plain momentum.
    Floats plain =
        e.coefficient((rate, t) -> rectifier(t) > 0 ? 0 : rate / correction(rule.beta1(), t));
    Floats adaptive = e.coefficient((rate, t) -> rectifier(t) * rate / correction(rule.beta1(), t));
    Floats epsilon = e.coefficient((_, t) -> rectifier(t) > 0 ? rule.epsilon() : 1);
    return firstMoment.mul(plain.add(adaptive.div(secondMoment.sqrt().add(epsilon))));
  }

  /** Returns r √(1 − β₂ᵗ), or 0 while the variance cannot yet be trusted. */
  private double rectifier(long step) {
    double bias = correction(rule.beta2(), step);
    double limit = 2 / (1 - rule.beta2()) - 1;
    double rho = limit - 2.0 * step * power(rule.beta2(), step) / bias;
    return rho > 5
        ? Math.sqrt(bias * (rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
        : 0;
  }
}
