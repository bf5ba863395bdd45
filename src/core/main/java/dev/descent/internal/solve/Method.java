package dev.descent.internal.solve;

import dev.descent.OutOfDeviceMemoryException;
import java.util.OptionalInt;

/** The ways to choose a direction. */
public enum Method {
  NEWTON("Newton"),
  DFP("DFP"),
  BFGS("BFGS"),
  LBFGS("L-BFGS"),
  NEWTON_CG("Newton-CG");

  private final String title;

  Method(String title) {
    this.title = title;
  }

  /** Returns whether the method learns its curvature from its steps. */
  boolean isQuasiNewton() {
    return this != NEWTON && this != NEWTON_CG;
  }

  @Override
  public String toString() {
    return title;
  }

  <V> HessianModel<V> model(
      Evaluator<V> evaluator,
      Scaling<V> scaling,
      Probe<V> probe,
      Point<V> at,
      OptionalInt history) {
    Space<V> space = evaluator.space();
    try {
      return switch (this) {
        case NEWTON -> new Newton<>(evaluator, probe, scaling.units());
        case DFP -> DenseQuasiNewton.dfp(space);
        case BFGS -> DenseQuasiNewton.bfgs(space);
        case LBFGS -> new Lbfgs<>(space, history);
        case NEWTON_CG -> new NewtonCg<>(evaluator, scaling, probe, at);
      };
    } catch (OutOfDeviceMemoryException e) {
      if (this == LBFGS || this == NEWTON_CG) {
        throw e;
      }
      throw new IllegalArgumentException(
          "%s needs a %,d x %<,d matrix, which does not fit. Use L-BFGS (Solver.lbfgs()), which needs none. %s"
              .formatted(this, space.size(), e.getMessage()),
          e);
    }
  }
}
