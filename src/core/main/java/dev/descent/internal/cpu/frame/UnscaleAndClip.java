package dev.descent.internal.cpu.frame;

import dev.descent.Stages;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Trace;
import org.jspecify.annotations.Nullable;

/** The stages that come before the norm, which the norm's pass and the update both apply. */
final class UnscaleAndClip {
  private final @Nullable Floats unscale;
  private final @Nullable Floats limit;
  private final @Nullable Floats negativeLimit;

  UnscaleAndClip(Trace trace, Stages stages) {
    unscale = stages.scalesGradients() ? trace.coefficient(Coefficients.UNSCALE) : null;
    limit = stages.clipsValue() ? trace.coefficient(Coefficients.LIMIT) : null;
    negativeLimit = stages.clipsValue() ? trace.coefficient(Coefficients.NEGATIVE_LIMIT) : null;
  }

  /** Unscales, and clips by value. */
  Floats apply(Floats raw) {
    Floats g = unscale == null ? raw : raw.mul(unscale);
    if (limit == null || negativeLimit == null) {
      return g;
    }
    return g.blend(limit, limit.lt(g)).blend(negativeLimit, g.lt(negativeLimit));
  }
}
