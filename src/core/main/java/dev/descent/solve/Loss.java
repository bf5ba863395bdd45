package dev.descent.solve;

/**
 * A robust loss for {@link LeastSquares#withLoss}, which limits the pull of outliers. Each is about
 * r² for a residual r that is small beside its scale c, and grows more slowly beyond. They are
 * SciPy's losses of the same names, with c as {@code f_scale}.
 */
public sealed interface Loss {
  /** Returns r² up to c, and 2c|r| - c² beyond. */
  static Loss huber(double scale) {
    return new Huber(scale);
  }

  /** Returns 2c² (√(1 + r²/c²) - 1), a smooth form of Huber's loss. */
  static Loss softL1(double scale) {
    return new SoftL1(scale);
  }

  /** Returns c² ln(1 + r²/c²). It all but ignores far outliers, and can have several minima. */
  static Loss cauchy(double scale) {
    return new Cauchy(scale);
  }

  /** Returns the scale c. */
  double scale();

  /** Returns what a residual adds to the value of the fit. */
  double value(double residual);

  /** Returns the first derivative over that of r²: the weight that the fit gives this residual. */
  double weight(double residual);

  /** Returns the second derivative over that of r². */
  double curvature(double residual);

  private static void check(double scale) {
    Checks.require(
        scale > 0 && Double.isFinite(scale), "The loss's scale", scale, "finite and above 0");
  }

  /** See {@link Loss#huber}. */
  record Huber(double scale) implements Loss {
    /** Checks the scale. */
    public Huber {
      check(scale);
    }

    @Override
    public double value(double residual) {
      double size = Math.abs(residual);
      return size <= scale ? size * size : scale * (2 * size - scale);
    }

    @Override
    public double weight(double residual) {
      return Math.min(1, scale / Math.abs(residual));
    }

    @Override
    public double curvature(double residual) {
      return Math.abs(residual) <= scale ? 1 : 0;
    }
  }

  /** See {@link Loss#softL1}. */
  record SoftL1(double scale) implements Loss {
    /** Checks the scale. */
    public SoftL1 {
      check(scale);
    }

    @Override
    public double value(double residual) {
      // This form does not cancel for a small residual.
      double weight = weight(residual);
      return 2 * residual * (residual * weight) / (1 + weight);
    }

    @Override
    public double weight(double residual) {
      return 1 / Math.hypot(1, residual / scale);
    }

    @Override
    public double curvature(double residual) {
      return Math.pow(weight(residual), 3);
    }
  }

  /** See {@link Loss#cauchy}. */
  record Cauchy(double scale) implements Loss {
    /** Checks the scale. */
    public Cauchy {
      check(scale);
    }

    @Override
    public double value(double residual) {
      return scale * (scale * Math.log1p(Math.pow(residual / scale, 2)));
    }

    @Override
    public double weight(double residual) {
      return 1 / (1 + Math.pow(residual / scale, 2));
    }

    @Override
    public double curvature(double residual) {
      double weight = weight(residual);
      return weight * (2 * weight - 1);
    }
  }
}
