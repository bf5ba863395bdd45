package dev.descent.benchmarks.harness;

/** A moment on the clock of {@link System#nanoTime}. */
public record Deadline(long nanos) {
  public static Deadline in(double seconds) {
    return new Deadline(System.nanoTime() + (long) (seconds * 1e9));
  }

  public boolean passed() {
    return System.nanoTime() - nanos >= 0;
  }
}
