package dev.descent.solve;

import static java.util.Objects.requireNonNull;

import dev.descent.internal.solve.Constraints;
import dev.descent.internal.solve.EvaluationCounter;
import dev.descent.internal.solve.Heap;
import dev.descent.internal.solve.LevenbergMarquardt;
import dev.descent.internal.solve.Observer;
import dev.descent.internal.solve.ResidualCovariance;
import dev.descent.internal.solve.ResidualProblem;
import dev.descent.internal.solve.ResidualProblem.Definition;
import org.jspecify.annotations.Nullable;

/**
 * Minimizes a sum of squared residuals by Levenberg-Marquardt, in float64 on the CPU. It is an
 * immutable problem with its limits. It has no L1 penalty; {@link Solver#lbfgs()} has.
 *
 * {@snippet :
 * LeastSquares decay = LeastSquares.of(t.length, (b, residuals) -> {
 *   for (int i = 0; i < t.length; i++) {
 *     residuals[i] = b[0] * Math.exp(-b[1] * t[i]) - y[i];
 *   }
 * });
 * Result fit = decay.minimize(new double[] {1, 0.1});
 * double[] errors = decay.covariance(fit.x()).standardErrors();
 * }
 */
public final class LeastSquares {
  /** The Jacobian is kept in one array. */
  private static final long MAX_ELEMENTS = Integer.MAX_VALUE - 8;

  private final Definition problem;
  private final int maxIterations;
  private final int maxEvaluations;
  private final @Nullable Callback callback;

  private LeastSquares(
      Definition problem, int maxIterations, int maxEvaluations, @Nullable Callback callback) {
    this.problem = problem;
    this.maxIterations = maxIterations;
    this.maxEvaluations = maxEvaluations;
    this.callback = callback;
  }

  /** Returns a problem with {@code count} residuals, whose Jacobian comes from differences. */
  public static LeastSquares of(int count, Residuals residuals) {
    Checks.require(count >= 1, "The number of residuals", count, "at least 1");
    requireNonNull(residuals, "residuals");
    Definition problem = new Definition(count, residuals, null, Constraints.NONE, null, null);
    return new LeastSquares(problem, Checks.DEFAULT_ITERATIONS, Integer.MAX_VALUE, null);
  }

  /**
   * Returns the problem with its own Jacobian, which saves n to 2n evaluations an iteration. It is
   * that of the residuals as you fill them, whatever the sigmas and the loss.
   */
  public LeastSquares withJacobian(Jacobian given) {
    return with(
        requireNonNull(given, "jacobian"), problem.bounds(), problem.loss(), problem.sigma());
  }

  /**
   * Returns the problem with bounds on each variable, which may be infinite. The residuals are
   * never evaluated outside them. A start outside is moved to the nearest bound, and equal bounds
   * fix a variable.
   */
  public LeastSquares withBounds(double[] lower, double[] upper) {
    Constraints bounds = Constraints.NONE.withBounds(lower, upper);
    return with(problem.jacobian(), bounds, problem.loss(), problem.sigma());
  }

  /** Returns the problem of minimizing the sum of a robust loss, in place of each square. */
  public LeastSquares withLoss(Loss loss) {
    return with(
        problem.jacobian(), problem.bounds(), requireNonNull(loss, "loss"), problem.sigma());
  }

  /**
   * Returns the problem with a known standard deviation for each measurement, by which its residual
   * is divided before any loss. The covariance then rests on these, and not on the scatter of the
   * residuals, as with {@code absolute_sigma=True} in SciPy's {@code curve_fit}.
   */
  public LeastSquares withSigma(double[] sigma) {
    double[] copy = requireNonNull(sigma, "sigma").clone();
    Checks.require(
        copy.length == problem.count(),
        "The length of sigma",
        copy.length,
        "the number of residuals, " + problem.count());
    for (int i = 0; i < copy.length; i++) {
      if (!(copy[i] > 0 && Double.isFinite(copy[i]))) {
        throw new IllegalArgumentException(
            "sigma[%d] is %s; it must be finite and above 0".formatted(i, copy[i]));
      }
    }
    return with(problem.jacobian(), problem.bounds(), problem.loss(), copy);
  }

  /** Returns a problem that stops after this many accepted steps. The default is 10,000. */
  public LeastSquares withMaxIterations(int limit) {
    return new LeastSquares(problem, Checks.maxIterations(limit), maxEvaluations, callback);
  }

  /**
   * Returns a problem that calls the residuals at most this often. By default there is no limit.
   */
  public LeastSquares withMaxEvaluations(int limit) {
    return new LeastSquares(problem, maxIterations, Checks.maxEvaluations(limit), callback);
  }

  /** Returns a problem that reports each iteration to {@code given}, which can end the run. */
  public LeastSquares withCallback(Callback given) {
    requireNonNull(given, "callback");
    return new LeastSquares(problem, maxIterations, maxEvaluations, given);
  }

  /**
   * Minimizes from {@code start}, which it leaves as it is. The value is Σ rᵢ², or the sum of the
   * loss, and not half of it.
   */
  public Result minimize(double[] start) {
    checkSize(start.length);
    Callback watcher = callback;
    Observer<double[]> observer =
        watcher == null ? null : (progress, x) -> Snapshot.show(watcher, progress, x::clone);
    EvaluationCounter counter = new EvaluationCounter(maxEvaluations);
    LevenbergMarquardt run =
        new LevenbergMarquardt(
            new ResidualProblem(problem, start.length, counter), start, maxIterations, observer);
    Outcome outcome = run.run();
    return new Result(run.x(), outcome);
  }

  /**
   * Returns s²(JᵀJ)⁻¹ at a solution. The variance s² is Σ rᵢ² / (m - n), or 1 with {@link
   * #withSigma}. With a loss it is Huber's robust estimate, whether or not there are sigmas.
   *
   * <p>A variable with equal bounds has no variance, and does not count in n. Other bounds do not
   * change the result.
   *
   * @throws IllegalArgumentException if the data do not determine some variable, or are too few to
   *     estimate s²
   */
  public Covariance covariance(double[] x) {
    checkSize(x.length);
    return new Covariance(ResidualCovariance.of(problem, x), x.length);
  }

  private LeastSquares with(
      @Nullable Jacobian jacobian,
      Constraints bounds,
      @Nullable Loss loss,
      double @Nullable [] sigma) {
    Definition changed =
        new Definition(problem.count(), problem.residuals(), jacobian, bounds, loss, sigma);
    return new LeastSquares(changed, maxIterations, maxEvaluations, callback);
  }

  private void checkSize(int variables) {
    Checks.requireVariables(variables);
    problem.bounds().requireSize(variables);
    int count = problem.count();
    if ((long) Math.max(count, variables) * variables > MAX_ELEMENTS) {
      throw new IllegalArgumentException(
          "A Jacobian of %,d x %,d does not fit in a Java array. Use Solver.lbfgs(), which needs none"
              .formatted(count, variables));
    }
    // J, the vectors of residuals, and the triangular factors.
    Heap.requireRoom(
        "A least-squares problem with a " + count + " x " + variables + " Jacobian",
        count * (variables + 8.0) + 5.0 * variables * variables);
  }
}
