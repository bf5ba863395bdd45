package dev.descent.internal.rules;

import static dev.descent.internal.rules.Terms.averageSquare;
import static dev.descent.internal.rules.Terms.correction;

import dev.descent.ScheduleFreeAdamW;
import dev.descent.internal.cpu.trace.Floats;
import java.util.OptionalDouble;

/**
 * {@link ScheduleFreeAdamW}. With the offset d = z − y and the new iterate's share c = a / Σa:
 *
 * <pre>
 * y += cd − λ(1 − β₁(1 − c))u
 * d = (1 − c)(d − λβ₁u)
 * </pre>
 */
record ScheduleFreeAdamWFormula(ScheduleFreeAdamW rule) implements Formula.Averaging {
  @Override
  public Floats update(Element e) {
    Floats secondMoment = averageSquare(e, "secondMoment", rule.beta2(), e.gradient());
    Floats divisor = secondMoment.sqrt().add(e.coefficient((_, t) -> rule.epsilon() * rootBias(t)));
    Floats scaled = e.coefficient((_, t) -> rootBias(t)).mul(e.gradient()).div(divisor);
    Floats u = scaled.add(e.constant(rule.weightDecay()).mul(e.weight()));
    Floats share = e.coefficient((_, _, history) -> 1 / history.weightedSteps());
    Floats stepSize =
        e.coefficient(
            (rate, _, history) -> rate * (1 - rule.beta1() * (1 - 1 / history.weightedSteps())));
    Floats offset = e.state(averageState());
    Floats moved = offset.sub(e.coefficient((rate, _) -> rate * rule.beta1()).mul(u));
    e.store(averageState(), moved.sub(share.mul(moved)));
    return stepSize.mul(u).sub(share.mul(offset));
  }

  @Override
  public String averageState() {
    return "iterateOffset";
  }

  @Override
  public OptionalDouble offsetFactor() {
    return OptionalDouble.of(1 - 1 / rule.beta1());
  }

  private double rootBias(long step) {
    return Math.sqrt(correction(rule.beta2(), step));
  }
}
