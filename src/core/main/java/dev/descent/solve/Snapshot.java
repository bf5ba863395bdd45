package dev.descent.solve;

import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** An iteration as a callback sees it. The point is copied only on request. */
final class Snapshot implements Iteration, AutoCloseable {
  private final Outcome progress;
  private @Nullable Supplier<double[]> point;

  private Snapshot(Outcome progress, Supplier<double[]> point) {
    this.progress = progress;
    this.point = point;
  }

  /** Calls the callback, and returns whether the run is to go on. */
  static boolean show(Callback callback, Outcome progress, Supplier<double[]> point) {
    try (Snapshot snapshot = new Snapshot(progress, point)) {
      return callback.proceed(snapshot);
    }
  }

  @Override
  public int number() {
    return progress.iterations();
  }

  @Override
  public int evaluations() {
    return progress.evaluations();
  }

  @Override
  public double value() {
    return progress.value();
  }

  @Override
  public double gradientNorm() {
    return progress.gradientNorm();
  }

  @Override
  public double[] x() {
    if (point == null) {
      throw new IllegalStateException(
          "The solver has moved on from iteration " + number() + "; call x() inside the callback");
    }
    return point.get();
  }

  @Override
  public void close() {
    point = null;
  }

  @Override
  public String toString() {
    return "iteration %d: f = %s, |g| = %.3g, %d evaluations"
        .formatted(number(), value(), gradientNorm(), evaluations());
  }
}
