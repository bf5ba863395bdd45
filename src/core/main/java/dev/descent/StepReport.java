package dev.descent;

import java.util.List;

/**
 * What the latest step did.
 *
 * @param steps the steps applied so far, which is also the position in the schedule
 * @param skippedSteps the steps skipped so far
 * @param skipped whether the latest step was skipped because a gradient was not finite
 * @param gradientNorm the global norm after unscaling and clipping by value, before clipping by
 *     norm. NaN unless the optimizer clips by norm, scales the loss or measures the norm
 * @param learningRates each group's rate, schedule included
 * @param lossScale the scale that the step divided by
 * @param nonFinite if the latest step was skipped, the parameters whose gradients were not finite
 */
public record StepReport(
    long steps,
    long skippedSteps,
    boolean skipped,
    double gradientNorm,
    List<Double> learningRates,
    double lossScale,
    List<String> nonFinite) {
  /** Copies the lists. */
  public StepReport {
    learningRates = List.copyOf(learningRates);
    nonFinite = List.copyOf(nonFinite);
  }

  /** Returns the steps applied or skipped so far: the batch from which a loop resumes. */
  public long attemptedSteps() {
    return steps + skippedSteps;
  }

  /** Returns the first group's rate. */
  public double learningRate() {
    return learningRates.getFirst();
  }
}
