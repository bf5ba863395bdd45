package dev.descent.internal.solve;

import dev.descent.internal.cpu.matrix.RowUpdates;
import dev.descent.solve.Jacobian;
import dev.descent.solve.Loss;
import dev.descent.solve.Residuals;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * The user's least-squares problem, as a plain sum of squares. A robust loss becomes one too: each
 * residual is replaced by the square root of its loss, with the residual's sign.
 */
public final class ResidualProblem {
  /** What the user gave. Without a Jacobian, it comes from differences. */
  @SuppressWarnings("ArrayRecordComponent") // It is never compared, and its array never changes.
  public record Definition(
      int count,
      Residuals residuals,
      @Nullable Jacobian jacobian,
      Constraints bounds,
      @Nullable Loss loss,
      double @Nullable [] sigma) {}

  private static final double EPSILON = Math.ulp(1.0);

  private final Definition given;
  private final int size;
  private final EvaluationCounter counter;
  private @Nullable Differences differences;

  /**
   * With a loss, the derivative of each residual by its raw form, where the model was made.
   * Differences and noise are taken of the raw residuals times these. Those are smooth, and no
   * outlier among them dwarfs the rest.
   */
  private final double[] weights;

  /** The weighted residuals at that point. */
  private double[] weighted;

  /** The noise that was last measured beside the user's Jacobian. */
  private double measuredNoise;

  public ResidualProblem(Definition given, int size, EvaluationCounter counter) {
    this.given = given;
    this.size = size;
    this.counter = counter;
    weights = new double[given.loss == null ? 0 : given.count];
    weighted = new double[weights.length];
    forgetNoise();
  }

  int count() {
    return given.count;
  }

  int size() {
    return size;
  }

  Constraints bounds() {
    return given.bounds;
  }

  EvaluationCounter counter() {
    return counter;
  }

  boolean hasJacobian() {
    return differences == null;
  }

  ResidualPoint newPoint() {
    return new ResidualPoint(size, given.count, given.loss != null);
  }

  /** Returns the nearest position of variable j that is inside its bounds. */
  double clamp(int j, double position) {
    return Math.max(given.bounds.lower(j), Math.min(position, given.bounds.upper(j)));
  }

  /** Fills the point's residuals from its x, and returns its value. */
  double evaluate(ResidualPoint point) {
    counter.increment();
    fillRaw(point.x, point.raw);
    Loss loss = given.loss;
    for (int i = 0; loss != null && i < given.count; i++) {
      point.residuals[i] = Math.copySign(Math.sqrt(loss.value(point.raw[i])), point.raw[i]);
    }
    point.gradientNorm = Double.NaN;
    point.value = RowUpdates.dot(point.residuals, point.residuals, 0, given.count);
    return point.value;
  }

  /** Fills the raw residuals times their {@link #weights}, whose Jacobian is the model's. */
  void evaluateWeighted(double[] x, double[] out) {
    counter.increment();
    fillWeighted(x, out);
  }

  private void fillWeighted(double[] x, double[] out) {
    fillRaw(x, out);
    for (int i = 0; i < weights.length; i++) {
      out[i] *= weights[i];
    }
  }

  private void fillRaw(double[] x, double[] out) {
    Arrays.fill(out, 0);
    given.residuals.evaluate(x, out);
    double[] sigma = given.sigma;
    for (int i = 0; sigma != null && i < out.length; i++) {
      out[i] /= sigma[i];
    }
  }

  private void weigh(ResidualPoint point) {
    Loss loss = given.loss;
    if (loss == null) {
      weighted = point.raw;
      return;
    }
    for (int i = 0; i < given.count; i++) {
      double raw = point.raw[i];
      weights[i] = point.residuals[i] == 0 ? 1 : loss.weight(raw) * raw / point.residuals[i];
      weighted[i] = weights[i] * raw;
    }
  }

  /** Returns whether so large a change of the value would hide the residuals that a loss trusts. */
  boolean hidesInliers(double change) {
    return given.loss != null
        && Math.sqrt(change) * Noise.MARGIN * Noise.MARGIN > given.loss.scale();
  }

  /**
   * Fills and factors the Jacobian, and returns false if it is not finite.
   *
   * @param precise as in {@link Differences#jacobian}
   */
  boolean linearize(ResidualPoint point, LinearModel model, boolean precise) {
    weigh(point);
    double[] elements = model.elements();
    if (differences != null) {
      differences.jacobian(point.x, weighted, elements, precise);
    } else if (given.jacobian != null) {
      Arrays.fill(elements, 0);
      given.jacobian.evaluate(point.x, elements);
      double[] sigma = given.sigma;
      for (int i = 0; (sigma != null || given.loss != null) && i < given.count; i++) {
        double factor = (given.loss == null ? 1 : weights[i]) / (sigma == null ? 1 : sigma[i]);
        for (int at = i * size; at < (i + 1) * size; at++) {
          elements[at] *= factor;
        }
      }
    }
    if (!model.factor(point.residuals)) {
      return false;
    }
    if (differences != null) {
      for (int j = 0; j < size; j++) {
        model.setPrecision(j, differences.relativeError(j));
      }
      if (precise && !new WeakDirections(this, model, point).correct()) {
        return false;
      }
    }
    point.gradientNorm = model.gradientNorm();
    return true;
  }

  /** Returns the length of the noise in the residuals, or 0 if it has not been measured. */
  double noise() {
    return differences == null ? measuredNoise : differences.noise();
  }

  /** Measures the {@link #noise} at the point that the model was made at. */
  void measureNoise(ResidualPoint point, LinearModel model) {
    if (differences != null) {
      differences.measureNoise(point.x, weighted);
      return;
    }
    double effect = Math.cbrt(EPSILON) * Math.sqrt(point.value) / Noise.SPAN;
    double[] direction = new double[size];
    for (int j = 0; j < size; j++) {
      double x = point.x[j];
      double above = given.bounds.upper(j) - x;
      double below = x - given.bounds.lower(j);
      double step = model.columnNorm(j) == 0 ? 0 : effect / model.columnNorm(j);
      step = Math.max(step, Noise.SPAN * Math.ulp(x));
      step = Math.min(step, Math.max(above, below) / Noise.SPAN);
      direction[j] = (x + (above >= below ? step : -step)) - x;
    }
    double[] moved = new double[size];
    Noise.Line line =
        (position, out) -> {
          Arrays.setAll(moved, j -> clamp(j, point.x[j] + position * direction[j]));
          evaluateWeighted(moved, out);
        };
    measuredNoise = Noise.along(line, weighted);
  }

  /** Forgets a noise that was measured elsewhere, and the differences' steps that rest on it. */
  void forgetNoise() {
    measuredNoise = 0;
    if (given.jacobian == null) {
      differences = new Differences(this::fillWeighted, size, given.count, given.bounds, counter);
    }
  }
}
