package dev.descent.solve;

import dev.descent.internal.solve.Constraints;
import dev.descent.internal.solve.Differences;
import dev.descent.internal.solve.EvaluationCounter;
import java.util.function.ToDoubleFunction;
import org.jspecify.annotations.Nullable;

/**
 * The objective of {@link Objective#numeric}.
 *
 * @param differences those of one run, which remember their steps; or null outside a run
 */
record NumericObjective(ToDoubleFunction<double[]> function, @Nullable Differences differences)
    implements Objective {
  /** Returns the objective as it is, or if it is numeric a copy for one run on one thread. */
  static Objective forRun(
      Objective objective, int size, Constraints bounds, EvaluationCounter counter) {
    if (!(objective instanceof NumericObjective(ToDoubleFunction<double[]> value, _))) {
      return objective;
    }
    Differences.Function vector = (x, out) -> out[0] = value.applyAsDouble(x);
    return new NumericObjective(value, new Differences(vector, size, 1, bounds, counter));
  }

  @Override
  public double evaluate(double[] x, double[] gradient) {
    if (differences == null) {
      EvaluationCounter unlimited = new EvaluationCounter(Integer.MAX_VALUE);
      return forRun(this, x.length, Constraints.NONE, unlimited).evaluate(x, gradient);
    }
    double value = function.applyAsDouble(x);
    differences.gradient(x, value, gradient);
    return value;
  }
}
