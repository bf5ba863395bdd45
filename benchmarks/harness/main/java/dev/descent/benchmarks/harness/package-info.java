/**
 * What every benchmark shares. A {@link dev.descent.benchmarks.harness.Suite} describes the sides
 * of each case, {@link dev.descent.benchmarks.harness.Rounds} times them, and {@link
 * dev.descent.benchmarks.harness.Runner} reads the command line and writes the reports.
 */
@NullMarked
package dev.descent.benchmarks.harness;

import org.jspecify.annotations.NullMarked;
