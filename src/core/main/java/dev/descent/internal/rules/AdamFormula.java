package dev.descent.internal.rules;

import static dev.descent.internal.rules.Terms.average;
import static dev.descent.internal.rules.Terms.averageSquare;
import static dev.descent.internal.rules.Terms.correction;
import static dev.descent.internal.rules.Terms.peak;

import dev.descent.Options;
import dev.descent.internal.cpu.trace.Floats;

/** {@link dev.descent.Adam}. */
record AdamFormula(Options.AdamFamily<?> rule) implements Formula {
  @Override
  public Floats update(Element e) {
    Floats firstMoment = average(e, "firstMoment", rule.beta1(), e.gradient());
    Floats secondMoment = averageSquare(e, "secondMoment", rule.beta2(), e.gradient());
    if (rule.amsGrad()) {
      secondMoment = peak(e, "maxSecondMoment", e.state("maxSecondMoment"), secondMoment);
    }
    // The bias corrections move out of the loop, into the step size and ε.
    Floats stepSize =
        e.coefficient((rate, t) -> rate * Math.sqrt(bias(rule.beta2(), t)) / bias(rule.beta1(), t));
    return stepSize.mul(firstMoment).div(divisor(e, secondMoment));
  }

  private Floats divisor(Element e, Floats secondMoment) {
    double epsilon = rule.epsilon();
    if (rule.epsilonInsideRoot()) {
      return secondMoment.add(e.coefficient((_, t) -> epsilon * bias(rule.beta2(), t))).sqrt();
    }
    // PyTorch's SparseAdam adds ε before the correction, and its Adam after it.
    boolean sparse = e.sparse();
    return secondMoment
        .sqrt()
        .add(
            e.coefficient((_, t) -> sparse ? epsilon : epsilon * Math.sqrt(bias(rule.beta2(), t))));
  }

  private double bias(double beta, long step) {
    return rule.biasCorrection() ? correction(beta, step) : 1;
  }
}
