package dev.descent.benchmarks.step;

import dev.descent.benchmarks.harness.Result;
import dev.descent.benchmarks.harness.Result.Detail;
import dev.descent.benchmarks.harness.Series;
import dev.descent.benchmarks.harness.Setup;
import dev.descent.benchmarks.harness.Target;
import dev.descent.benchmarks.harness.Timing;
import java.util.List;

/** The first steps of a case in a fresh JVM, after the optimizer took {@code buildMillis}. */
record ColdStart(double buildMillis, List<Timing> steps) {
  /** Returns the number of the first step that is within 10% of the warm time, and no fluke. */
  int stepsUntilWarm() {
    double warm = 1.1 * median(steps.size() * 3 / 4, steps.size());
    int step = 0;
    while (step + 3 < steps.size()
        && (steps.get(step).millis() > warm || median(step, step + 3) > warm)) {
      step++;
    }
    return step + 1;
  }

  Result result(Setup setup, String name, List<Series> warm) {
    List<Detail> details =
        List.of(
            new Detail("Build ms", buildMillis),
            new Detail("First step ms", steps.getFirst().millis()),
            new Detail("Full speed at step", stepsUntilWarm()));
    return new Result(setup, name, Target.NONE, warm, null, details);
  }

  private double median(int from, int to) {
    return Timing.median(steps.subList(from, to)).millis();
  }
}
