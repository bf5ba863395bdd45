package dev.descent.internal.rules;

import dev.descent.internal.cpu.trace.Floats;

/** {@link dev.descent.Sgd}. */
record SgdFormula() implements Formula {
  @Override
  public Floats update(Element e) {
    return e.rate().mul(e.gradient());
  }
}
