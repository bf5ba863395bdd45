package dev.descent.internal.solve;

import org.jspecify.annotations.Nullable;

/** Calls the objective, counts the call, and adds the L1 penalty. */
record Evaluator<V>(
    Space<V> space, Problem<V> problem, EvaluationCounter counter, @Nullable ActiveSet<V> box) {
  double evaluate(V x, V gradient) {
    double value = withoutPenalty(x, gradient);
    return box == null ? value : value + box.addPenalty(x, gradient);
  }

  double withoutPenalty(V x, V gradient) {
    counter.increment();
    space.clear(gradient);
    return problem.evaluate(x, gradient);
  }
}
