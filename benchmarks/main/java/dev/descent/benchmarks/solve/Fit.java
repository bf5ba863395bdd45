package dev.descent.benchmarks.solve;

import java.util.Map;
import java.util.function.DoubleFunction;

/** A whole fit, which Descent and its peers each run on their default settings. */
interface Fit {
  /** Where a solver ended, and how often it called the objective or the residuals. */
  record End(double value, int evaluations) {}

  /** Runs Descent to its own end, or until the value is at most {@code enough}. */
  End descent(double enough);

  /** Returns the peers in this JVM, which run the same objective as {@link #descent} does. */
  Map<String, DoubleFunction<End>> peers();

  /** Returns what {@code peers/solve_fits.py} needs for the same fit, or nothing if it has none. */
  Map<String, ?> data();
}
