package dev.descent.internal.solve;

/** The user's second derivatives, or differences of the gradient where there are none. */
final class SecondDerivatives<V> {
  private final Space<V> space;
  private final Evaluator<V> evaluator;
  private final Point<V> probe;
  private final V behind;
  private final V typical;
  private boolean started;
  private boolean inUnits;

  SecondDerivatives(Space<V> space, Evaluator<V> evaluator) {
    this.space = space;
    this.evaluator = evaluator;
    probe = new Point<>(space);
    behind = space.allocate();
    typical = space.allocate();
  }

  /** Makes the differences' steps follow these units, in place of the sizes at the start. */
  void setUnits(V units) {
    space.copy(typical, units);
    started = true;
    inUnits = true;
  }

  boolean areExact() {
    return evaluator.problem().hasSecondDerivatives();
  }

  /** Fills the matrix. Central differences cost 2n evaluations. */
  void hessian(V x, Cholesky<V> out) {
    if (areExact()) {
      out.clear();
      evaluator.problem().hessian(x, out.elements());
      return;
    }
    if (!started) {
      space.magnitudes(typical, x, 1);
      started = true;
    }
    double share = Math.cbrt(evaluator.gradientPrecision());
    space.copy(probe.x, x);
    for (int i = 0; i < space.size(); i++) {
      // A variable that passes near zero keeps a step in proportion to its size at the start.
      double center = space.get(x, i);
      double unit = space.get(typical, i);
      double step =
          inUnits
              ? share * Math.max(unit, share * Math.abs(center))
              : share * Math.max(Math.abs(center), Math.sqrt(share) * unit);
      double high = space.round(center + step);
      double low = space.round(center - step);
      space.set(probe.x, i, high);
      evaluator.evaluate(probe.x, probe.gradient);
      space.set(probe.x, i, low);
      evaluator.evaluate(probe.x, behind);
      space.set(probe.x, i, center);
      space.add(behind, 1, probe.gradient, -1, behind);
      space.scale(behind, 1 / (high - low), behind);
      out.setRow(i, behind);
    }
  }
}
