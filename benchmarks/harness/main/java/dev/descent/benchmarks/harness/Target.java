package dev.descent.benchmarks.harness;

/**
 * What a case must reach. A component of 0 does not count.
 *
 * @param ratio the least for the fastest peer's time over Descent's
 * @param share the least share of the measured bandwidth
 * @param overBaseline the most for Descent's time over the baseline's
 */
public record Target(double ratio, double share, double overBaseline) {
  /** For a case that is only reported. */
  public static final Target NONE = new Target(0, 0, 0);

  /** Returns the target of being {@code ratio} times as fast as the fastest peer. */
  public static Target speedUp(double ratio) {
    return new Target(ratio, 0, 0);
  }

  /** Returns the target of taking at most {@code factor} times the baseline's time. */
  public static Target withinBaseline(double factor) {
    return new Target(0, 0, factor);
  }

  /** Returns the share of the bandwidth from which a step cannot be made much faster. */
  public static double bandwidthLimit(boolean cuda) {
    return cuda ? 0.92 : 0.90;
  }
}
