package dev.descent.internal.rules;

import static dev.descent.internal.rules.Terms.sign;

import dev.descent.Rprop;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Mask;

/** {@link Rprop}. */
record RpropFormula(Rprop rule) implements Formula {
  @Override
  public Floats update(Element e) {
    Floats g = e.gradient();
    Floats previousSign = e.state("previousSign");
    Floats old = e.state("stepSize");
    Floats zero = g.constant(0);
    Floats sign = sign(g);
    Floats agreement = sign.mul(previousSign);
    Mask flips = agreement.lt(zero);
    Floats factor =
        g.constant(1)
            .blend(e.constant(rule.growth()), zero.lt(agreement))
            .blend(e.constant(rule.shrinkage()), flips);
    // A step size of 0 is one that has not started yet.
    Floats raised =
        old.blend(e.rate(), old.eq(zero)).mul(factor).maxOfPositive(e.constant(rule.minStep()));
    Floats stepSize = raised.bits().min(e.constant(rule.maxStep()).bits()).asFloats();
    // Taking signs and clamping would hide NaN and infinity. This term is 0 unless an input is
    // non-finite, and so passes that on to the guard.
    Floats zeroIfFinite = zero.mul(g).mul(previousSign).mul(old);
    return e.store("previousSign", sign.blend(zero, flips))
        .mul(e.store("stepSize", stepSize))
        .add(zeroIfFinite);
  }
}
