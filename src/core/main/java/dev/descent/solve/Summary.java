package dev.descent.solve;

import dev.descent.internal.solve.Progress;
import dev.descent.internal.solve.Termination;

/** How a run ended. */
record Summary(Status status, double value, double gradientNorm, int iterations, int evaluations)
    implements Outcome {
  static Summary of(Termination termination, Progress at) {
    Status status = Status.valueOf(termination.name());
    return new Summary(status, at.value(), at.gradientNorm(), at.iterations(), at.evaluations());
  }

  @Override
  public String toString() {
    return "%s (%s) after %d iterations and %d evaluations; f = %s"
        .formatted(status, status.description(), iterations, evaluations, value);
  }
}
