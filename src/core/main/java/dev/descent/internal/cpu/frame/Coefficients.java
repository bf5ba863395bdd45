package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.rules.Element.Coefficient;
import java.util.ArrayList;
import java.util.List;

/** The numbers that a variant's loops read, and how to work them out for a step. */
public final class Coefficients {
  /** The factor on a raw gradient, before it is clipped by value. */
  public static final int UNSCALE = 0;

  /** The factor after that: the clip by norm, negated to maximize. */
  static final int RESCALE = 1;

  private static final int FIRST_FREE = 2;

  private final List<Coefficient> formulas = new ArrayList<>();

  Floats add(Trace trace, Coefficient formula) {
    formulas.add(formula);
    return trace.coefficient(size() - 1);
  }

  Coefficients copy() {
    Coefficients copy = new Coefficients();
    copy.formulas.addAll(formulas);
    return copy;
  }

  /** Adds those that {@code longer}, which started as a copy of these, has gained. */
  void catchUpWith(Coefficients longer) {
    formulas.addAll(longer.formulas.subList(formulas.size(), longer.formulas.size()));
  }

  public int size() {
    return FIRST_FREE + formulas.size();
  }

  public void evaluate(float[] values, double rate, long step, float unscale, float rescale) {
    values[UNSCALE] = unscale;
    values[RESCALE] = rescale;
    for (int i = 0; i < formulas.size(); i++) {
      values[FIRST_FREE + i] = (float) formulas.get(i).at(rate, step);
    }
  }
}
