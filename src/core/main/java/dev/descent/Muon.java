package dev.descent;

import dev.descent.internal.settings.Records;
import dev.descent.internal.settings.Require;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/**
 * Muon (Jordan et al., 2024), as {@code torch.optim.Muon} defines it, with the options of large
 * runs. It orthogonalizes each matrix of a tensor on its own.
 *
 * <pre>
 * v = μv + (1 − μ)g
 * X = μv + (1 − μ)g,  or v without Nesterov momentum
 * X /= max(‖X‖, ε), then Newton-Schulz steps
 * θ −= λ (adjustment × X + wθ)
 * </pre>
 *
 * @param split see {@link #withSplit}; empty for none
 * @param norMuon see {@link #withNorMuon}
 * @param beta2 NorMuon's rate of decay
 */
public record Muon(
    double learningRate,
    double weightDecay,
    boolean maximize,
    double momentum,
    boolean nesterov,
    double epsilon,
    NewtonSchulz newtonSchulz,
    RateAdjustment rateAdjustment,
    Reshape reshape,
    List<Integer> split,
    boolean norMuon,
    double beta2,
    boolean cautiousDecay)
    implements Rule.Typed<Muon>,
        Options.HasMomentum<Muon>,
        Options.HasEpsilon<Muon>,
        Options.HasCautiousDecay<Muon> {
  /**
   * The optimal a, b and c of Polar Express (Amsel et al., 2025), for singular values from 1e-3.
   */
  private static final double[][] POLAR_EXPRESS = {
    {8.28721201814563, -23.595886519098837, 17.300387312530933},
    {4.107059111542203, -2.9478499167379106, 0.5448431082926601},
    {3.9486908534822946, -2.908902115962949, 0.5518191394370137},
    {3.3184196573706015, -2.488488024314874, 0.51004894012372},
    {2.300652019954817, -1.6689039845747493, 0.4188073119525673},
    {1.891301407787398, -1.2679958271945868, 0.37680408948524835},
    {1.8750014808534479, -1.2500016453999487, 0.3750001645474248},
    {1.875, -1.25, 0.375}
  };

  /**
   * Checks the settings.
   *
   * @deprecated Its parameters change whenever a setting is added. Use {@link Rule#muon}.
   */
  @Deprecated
  public Muon {
    Require.basics(learningRate, weightDecay);
    Require.fraction("momentum", momentum);
    Require.positive("epsilon", epsilon);
    Require.belowOne("beta2", beta2);
    split = List.copyOf(split);
    split.forEach(rows -> Require.between("A size in split", rows, 1, Integer.MAX_VALUE));
  }

  /** Returns the form that orthogonalizes the velocity itself. */
  public Muon withoutNesterov() {
    return Records.with(this, "nesterov", false);
  }

  /** Returns this rule with the same coefficients in each Newton-Schulz step. */
  public Muon withNewtonSchulzCoefficients(double a, double b, double c) {
    return Records.with(
        this, "newtonSchulz", new NewtonSchulz(a, b, c, newtonSchulz.steps(), List.of()));
  }

  /** Returns this rule with one Newton-Schulz step for each {a, b, c}. */
  public Muon withNewtonSchulzCoefficients(double[]... steps) {
    Require.between("The number of steps", steps.length, 1, 99);
    for (double[] step : steps) {
      Require.that(step.length == 3, "The number of a step's coefficients", step.length, "3");
    }
    double[] last = steps[steps.length - 1];
    List<Double> first =
        Arrays.stream(steps, 0, steps.length - 1).flatMapToDouble(Arrays::stream).boxed().toList();
    return Records.with(
        this, "newtonSchulz", new NewtonSchulz(last[0], last[1], last[2], steps.length, first));
  }

  /**
   * Returns this rule with the coefficients of Polar Express, which lift small singular values
   * faster, and take them all to 1 in eight steps. The number of steps stays as it is.
   */
  public Muon withPolarExpress() {
    double[][] steps = POLAR_EXPRESS.clone();
    for (int i = 0; i < steps.length - 1; i++) {
      // As its authors do, divide X by 1.01 against rounding errors, and at the start once more.
      double s = i == 0 ? 1.01 * 1.01 : 1.01;
      steps[i] =
          new double[] {
            steps[i][0] / s, steps[i][1] / (s * s * s), steps[i][2] / (s * s * s * s * s)
          };
    }
    return withNewtonSchulzCoefficients(steps).withNewtonSchulzSteps(newtonSchulz.steps());
  }

  /** Returns this rule with another number of Newton-Schulz steps, below 100. */
  public Muon withNewtonSchulzSteps(int steps) {
    return Records.with(
        this, "newtonSchulz", Records.<NewtonSchulz>with(newtonSchulz, "steps", steps));
  }

  /** Returns this rule with another way to fit the rate to a matrix's shape. */
  public Muon withRateAdjustment(RateAdjustment rateAdjustment) {
    return Records.with(this, "rateAdjustment", Objects.requireNonNull(rateAdjustment));
  }

  /** Returns this rule with another way to read a tensor of three or more axes as matrices. */
  public Muon withReshape(Reshape reshape) {
    return Records.with(this, "reshape", Objects.requireNonNull(reshape));
  }

  /**
   * Returns this rule for fused matrices, such as that of the queries, keys and values. Their rows
   * are cut into parts of the given sizes, and the sizes repeat until no row is left. So {@code
   * withSplit(headSize)} gives each attention head its own matrix.
   */
  public Muon withSplit(int... rows) {
    return Records.with(this, "split", Arrays.stream(rows).boxed().toList());
  }

  /**
   * Returns NorMuon (Li et al., 2025), which evens out the rows of the orthogonalized X. It keeps u
   * = β₂u + (1 − β₂) × the mean of X² for each row, divides the row by √u + 1e-8, and scales the
   * matrix back to the norm that it had.
   */
  public Muon withNorMuon() {
    return Records.with(this, "norMuon", true);
  }

  /** Returns this rule with another β₂ for NorMuon, at least 0 and below 1. */
  public Muon withBeta2(double beta2) {
    return Records.with(this, "beta2", beta2);
  }

  /**
   * The iteration X = aX + (bA + cA²)X with A = XXᵀ, which takes singular values towards 1.
   *
   * @param firstSteps a, b and c of the first step, then of the second, and so on. Later steps use
   *     {@code a}, {@code b} and {@code c}
   */
  public record NewtonSchulz(double a, double b, double c, int steps, List<Double> firstSteps) {
    /** Checks the settings. */
    public NewtonSchulz {
      Require.finite("a", a);
      Require.finite("b", b);
      Require.finite("c", c);
      Require.between("steps", steps, 0, 99);
      firstSteps = List.copyOf(firstSteps);
      firstSteps.forEach(value -> Require.finite("A coefficient", value));
      Require.that(
          firstSteps.size() % 3 == 0,
          "The size of firstSteps",
          firstSteps.size(),
          "a multiple of 3");
    }

    /** Returns coefficient a of a step, counted from 0. */
    public double a(int step) {
      return coefficient(3 * step, a);
    }

    /** Returns coefficient b of a step, counted from 0. */
    public double b(int step) {
      return coefficient(3 * step + 1, b);
    }

    /** Returns coefficient c of a step, counted from 0. */
    public double c(int step) {
      return coefficient(3 * step + 2, c);
    }

    private double coefficient(int index, double later) {
      return index < firstSteps.size() ? firstSteps.get(index) : later;
    }
  }

  /** How a tensor of three or more axes is read as matrices. */
  public enum Reshape {
    /** {@link #FILTER} from four axes on. A tensor of three could be either, and is refused. */
    AUTOMATIC,
    /** A convolution's filter [out, in, h, w] is the matrix [out, in × h × w]. */
    FILTER,
    /** [experts, rows, columns] is a matrix for each expert. There may be more leading axes. */
    STACK
  }

  /** A factor on the learning rate that depends on a matrix's shape. */
  public enum RateAdjustment {
    /** √max(1, rows / columns). */
    ORIGINAL,
    /** 0.2 √max(rows, columns), which lets Muon share AdamW's rate and decay. */
    MATCH_RMS_ADAMW,
    /** √(rows / columns), which unlike {@link #ORIGINAL} shortens the steps of a wide matrix. */
    SPECTRAL_UNCLAMPED;

    /** Returns the factor for a matrix. */
    public double factor(long rows, long columns) {
      return switch (this) {
        case ORIGINAL -> Math.sqrt(Math.max(1, (double) rows / columns));
        case MATCH_RMS_ADAMW -> 0.2 * Math.sqrt((double) Math.max(rows, columns));
        case SPECTRAL_UNCLAMPED -> Math.sqrt((double) rows / columns);
      };
    }
  }
}
