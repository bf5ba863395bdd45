package dev.descent.internal.rules;

import static dev.descent.internal.rules.Terms.root;
import static dev.descent.internal.rules.Terms.weightedSquare;

import dev.descent.AdaGrad;
import dev.descent.internal.cpu.trace.Floats;

/** {@link AdaGrad}. In the row-wise form, {@code RowCaches} supplies each row's new cache. */
record AdaGradFormula(AdaGrad rule) implements Formula {
  @Override
  public Floats update(Element e) {
    Floats stepSize = e.coefficient((rate, t) -> rate / (1 + (t - 1) * rule.learningRateDecay()));
    Floats g = e.gradient();
    Floats cache =
        rule.rowWise()
            ? e.tensorFactor()
            : e.store("cache", e.state("cache").add(weightedSquare(g.constant(1), g)));
    return stepSize.mul(g.div(root(e, rule, cache)));
  }
}
