package dev.descent;

import dev.descent.internal.settings.Require;

/**
 * The factor by which the caller multiplies the loss so that small fp16 gradients survive. The
 * optimizer divides by it, and skips a step whose gradients are not finite.
 *
 * @param initialScale the first scale, from 2⁻⁶⁰ to 2⁶⁰. The scale never leaves that range
 * @param growth the factor on the scale after {@code interval} good steps in a row
 * @param backoff the factor on the scale after a skipped step
 * @param interval the good steps between two growths
 */
public record LossScaling(double initialScale, double growth, double backoff, int interval) {
  /** The largest scale. The smallest is its reciprocal. */
  public static final double MAX_SCALE = 0x1p60;

  /** Checks the settings. */
  public LossScaling {
    Require.that(
        initialScale >= 1 / MAX_SCALE && initialScale <= MAX_SCALE,
        "initialScale",
        initialScale,
        "from 2^-60 to 2^60");
    Require.that(growth >= 1 && growth <= MAX_SCALE, "growth", growth, "from 1 to 2^60");
    Require.that(backoff > 0 && backoff <= 1, "backoff", backoff, "above 0 and at most 1");
    Require.between("interval", interval, 1, Integer.MAX_VALUE);
  }

  /** Returns a scale that never changes. */
  public static LossScaling fixed(double scale) {
    return new LossScaling(scale, 1, 1, Integer.MAX_VALUE);
  }

  /** Returns a scale from 65,536 that halves on a skip and doubles after 2,000 good steps. */
  public static LossScaling dynamic() {
    return new LossScaling(65_536, 2, 0.5, 2_000);
  }

  /** Returns this with another first scale. */
  public LossScaling withInitialScale(double initialScale) {
    return new LossScaling(initialScale, growth, backoff, interval);
  }

  /** Returns this with another growth factor and interval. */
  public LossScaling withGrowth(double growth, int interval) {
    return new LossScaling(initialScale, growth, backoff, interval);
  }

  /** Returns this with another back-off factor. */
  public LossScaling withBackoff(double backoff) {
    return new LossScaling(initialScale, growth, backoff, interval);
  }
}
