package dev.descent.internal.solve;

/** The user's second derivatives, or differences of the gradient where there are none. */
final class SecondDerivatives<V> {
  private final Space<V> space;
  private final Problem<V> problem;
  private final Probe<V> probe;
  private final V axis;
  private final V row;

  /** The diagonal of the last Hessian, from which the search for each step begins. */
  private final V diagonal;

  SecondDerivatives(Evaluator<V> evaluator, Probe<V> probe) {
    this.probe = probe;
    space = evaluator.space();
    problem = evaluator.problem();
    axis = space.allocate();
    row = space.allocate();
    diagonal = space.allocate();
  }

  boolean areExact() {
    return problem.hasSecondDerivatives();
  }

  /** Fills the matrix at the probe's point x. Central differences cost about 2n evaluations. */
  void hessian(V x, Cholesky<V> out) {
    if (areExact()) {
      out.clear();
      problem.hessian(x, out.elements());
      return;
    }
    for (int i = 0; i < space.size(); i++) {
      space.set(axis, i, 1);
      double guess = Math.abs(space.get(diagonal, i));
      probe.measure(axis, guess > 0 ? guess : probe.scale());
      Point<V> change = probe.change();
      double width = space.get(change.x, i);
      space.copy(row, change.gradient);
      // At the edge of the domain, the forward difference must do.
      if (probe.sample(axis, -probe.multiple())) {
        width -= space.get(change.x, i);
        space.add(row, 1, row, -1, change.gradient);
      }
      space.scale(row, 1 / width, row);
      out.setRow(i, row);
      space.set(axis, i, 0);
    }
    out.diagonal(diagonal);
  }
}
