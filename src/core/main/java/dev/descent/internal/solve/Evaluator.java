package dev.descent.internal.solve;

import org.jspecify.annotations.Nullable;

/** Calls the objective, adds the L1 penalty, and notes how precise the objective's results are. */
final class Evaluator<V> {
  /** Values that differ by fewer roundings than this are taken to be equal. */
  static final double ROUNDINGS = 16;

  /** This many different values in a row that fp32 can hold are no coincidence. */
  private static final int FLOAT_VALUES = 4;

  private final Space<V> space;
  private final Problem<V> problem;
  private final EvaluationCounter counter;
  private final @Nullable ActiveSet<V> activeSet;

  /** The different values so far, or -1 once one of them was no fp32 number. */
  private int floatValues;

  private double lastValue;

  Evaluator(
      Space<V> space,
      Problem<V> problem,
      EvaluationCounter counter,
      @Nullable ActiveSet<V> activeSet) {
    this.space = space;
    this.problem = problem;
    this.counter = counter;
    this.activeSet = activeSet;
  }

  Problem<V> problem() {
    return problem;
  }

  int count() {
    return counter.count();
  }

  /** Returns the relative rounding error of a value: fp32's if the objective works in fp32. */
  double precision() {
    return floatValues >= FLOAT_VALUES ? Math.ulp(1f) : space.epsilon();
  }

  boolean worksInFp32() {
    return precision() > Math.ulp(1.0);
  }

  /** Returns the relative rounding error of a gradient. */
  double gradientPrecision() {
    return problem.hasNumericGradient() ? StrictMath.pow(precision(), 2.0 / 3) : precision();
  }

  double evaluate(V x, V gradient) {
    counter.increment();
    space.clear(gradient);
    double value = problem.evaluate(x, gradient);
    if (floatValues >= 0 && value != lastValue && Double.isFinite(value)) {
      floatValues = value == (float) value ? Math.min(floatValues + 1, FLOAT_VALUES) : -1;
      lastValue = value;
    }
    return activeSet == null ? value : value + activeSet.addPenalty(x, gradient);
  }
}
