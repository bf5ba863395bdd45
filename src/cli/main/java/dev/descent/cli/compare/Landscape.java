package dev.descent.cli.compare;

import dev.descent.cli.options.EnumConverter;
import dev.descent.solve.Objective;
import java.util.SplittableRandom;

/** Functions of two variables whose minimum is 0, each of which shows one behaviour. */
enum Landscape {
  VALLEY("A narrow valley", new Window(-10, 2, -2.5, 2.5, -9, 2), new Rates(0.076, 0.004, 0.3)),
  SADDLE("A saddle", new Window(-1, 2.5, -0.5, 1.6, 2, 1e-4), new Rates(0.03, 0.03, 0.03)),
  NOISE("Noisy gradients", new Window(-5, 2, -2, 4, -4, 3), new Rates(0.1, 0.01, 0.1)),
  SLOPE("A long slope", new Window(-10, 2, -2, 6, -9, 5), new Rates(0.1, 0.02, 0.08)),
  ROSENBROCK("Rosenbrock", new Window(-1.8, 1.6, -0.6, 2, -1.2, 1), new Rates(0.001, 0.001, 0.05));

  /** The part of the plane to draw, and the start. */
  record Window(double left, double right, double bottom, double top, double x, double y) {}

  /**
   * The rates of SGD, of the rules with momentum, and of those that divide by the gradient's size.
   */
  record Rates(double plain, double momentum, double adaptive) {}

  private static final double NOISE_DEVIATION = 2;

  private final String title;

  @SuppressWarnings("ImmutableEnumChecker") // A record of numbers.
  private final Window window;

  @SuppressWarnings("ImmutableEnumChecker") // A record of numbers.
  private final Rates rates;

  Landscape(String title, Window window, Rates rates) {
    this.title = title;
    this.window = window;
    this.rates = rates;
  }

  String title() {
    return title;
  }

  Window window() {
    return window;
  }

  Rates rates() {
    return rates;
  }

  double[] start() {
    return new double[] {window.x, window.y};
  }

  double value(double x, double y) {
    return switch (this) {
      case VALLEY -> (x * x + 25 * y * y) / 2;
      case SADDLE -> x * x / 2 + (y * y - 1) * (y * y - 1) / 4;
      case NOISE -> (x * x + y * y) / 2;
      case SLOPE -> x * x / (Math.hypot(1, x) + 1) + y * y / (Math.hypot(1, y) + 1);
      case ROSENBROCK -> 100 * (y - x * x) * (y - x * x) + (1 - x) * (1 - x);
    };
  }

  /** Returns the objective, with any gradient noise. Each call restarts the same noise sequence. */
  Objective objective() {
    SplittableRandom random = new SplittableRandom(1);
    double deviation = this == NOISE ? NOISE_DEVIATION : 0;
    return (point, gradient) -> {
      double[] exact = gradient(point[0], point[1]);
      gradient[0] = exact[0] + deviation * random.nextGaussian();
      gradient[1] = exact[1] + deviation * random.nextGaussian();
      return value(point[0], point[1]);
    };
  }

  @Override
  public String toString() {
    return EnumConverter.spell(this);
  }

  private double[] gradient(double x, double y) {
    return switch (this) {
      case VALLEY -> new double[] {x, 25 * y};
      case SADDLE -> new double[] {x, y * (y * y - 1)};
      case NOISE -> new double[] {x, y};
      case SLOPE -> new double[] {x / Math.hypot(1, x), y / Math.hypot(1, y)};
      case ROSENBROCK -> new double[] {-400 * x * (y - x * x) - 2 * (1 - x), 200 * (y - x * x)};
    };
  }
}
