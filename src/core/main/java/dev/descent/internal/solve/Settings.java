package dev.descent.internal.solve;

import java.util.OptionalDouble;
import java.util.OptionalInt;

/**
 * A solver's checked options.
 *
 * @param history the number of pairs that L-BFGS keeps, or empty for its default
 * @param gradientTolerance empty for the default test, which depends on no units
 * @param fixedStep empty for a line search
 */
public record Settings(
    Method method,
    OptionalInt history,
    int maxIterations,
    int maxEvaluations,
    OptionalDouble gradientTolerance,
    OptionalDouble fixedStep,
    Constraints constraints) {
  public Settings withLimits(int iterations, int evaluations) {
    return new Settings(
        method, history, iterations, evaluations, gradientTolerance, fixedStep, constraints);
  }

  public Settings withGradientTolerance(double tolerance) {
    OptionalDouble given = OptionalDouble.of(tolerance);
    return new Settings(
        method, history, maxIterations, maxEvaluations, given, fixedStep, constraints);
  }

  public Settings withFixedStep(double step) {
    OptionalDouble given = OptionalDouble.of(step);
    return new Settings(
        method, history, maxIterations, maxEvaluations, gradientTolerance, given, constraints);
  }

  public Settings withConstraints(Constraints given) {
    return new Settings(
        method, history, maxIterations, maxEvaluations, gradientTolerance, fixedStep, given);
  }
}
