package dev.descent.benchmarks.harness;

import java.util.List;

/** A side's time in each round. */
public record Series(Side.Role role, String name, List<Timing> rounds) {
  /** Copies the list. */
  public Series {
    rounds = List.copyOf(rounds);
  }

  /** Returns the median over the rounds. */
  public Timing median() {
    return Timing.median(rounds);
  }
}
