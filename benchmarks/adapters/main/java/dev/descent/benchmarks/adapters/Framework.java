package dev.descent.benchmarks.adapters;

import java.util.List;

/** A library that Descent has an adapter for. No two of them can share a JVM. */
interface Framework {
  /** Returns the word that its cases' names start with. */
  String name();

  /** Returns its version, and any settings that its times depend on. */
  String about();

  int threads();

  /** Returns whether the adapter's step also zeroes the gradients, which moves more bytes. */
  boolean zeroesGradients();

  /** Returns a loop for each optimizer: the framework's own first, and the fused adapter last. */
  List<TrainingLoop> loops(Workload workload);
}
