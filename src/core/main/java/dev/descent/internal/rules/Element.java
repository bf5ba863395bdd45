package dev.descent.internal.rules;

import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.plan.RateHistory;

/** What a rule sees: fp32 values, whatever their storage, after every earlier stage. */
public interface Element {
  /** A number that is the same for all of a tensor's elements in one step. */
  interface Coefficient {
    double at(double rate, long step);
  }

  /** A coefficient of a {@link Formula.Averaging} rule, which also depends on past rates. */
  interface HistoryCoefficient {
    double at(double rate, long step, RateHistory history);
  }

  Floats weight();

  Floats gradient();

  Floats state(String name);

  /** Sets a state's new value, and returns it. */
  Floats store(String name, Floats value);

  /** Returns x, with NaN for the guard where it is negative, and +0 where it is −0 or subnormal. */
  Floats nonNegative(Floats x);

  /** Returns a coefficient that is worked out in double for each step, then rounded. */
  Floats coefficient(HistoryCoefficient coefficient);

  default Floats coefficient(Coefficient coefficient) {
    return coefficient((rate, step, _) -> coefficient.at(rate, step));
  }

  default Floats constant(double setting) {
    return coefficient((_, _) -> setting);
  }

  default Floats rate() {
    return coefficient((rate, _) -> rate);
  }

  /** Returns whether only the touched rows are updated. */
  boolean sparse();

  /** Returns {@link Formula.WholeTensor#tensorFactor}, or row-wise AdaGrad's cache. */
  Floats tensorFactor();

  /** Returns this element's value in the rule's {@linkplain Formula.WorkSource work array}. */
  Floats work();
}
