package dev.descent.solve;

import static java.util.Objects.requireNonNull;

import dev.descent.internal.solve.Covariances;
import dev.descent.internal.solve.EvaluationCounter;
import dev.descent.internal.solve.Heap;
import dev.descent.internal.solve.LevenbergMarquardt;
import dev.descent.internal.solve.Observer;
import dev.descent.internal.solve.ResidualProblem;
import org.jspecify.annotations.Nullable;

/**
 * Minimizes a sum of squared residuals by Levenberg-Marquardt, in float64 on the CPU. It is an
 * immutable problem with its limits. It has no bounds and no L1 penalty; {@link Solver#lbfgs()}
 * has.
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
  /** The Jacobian is kept in one array, with a column to spare. */
  private static final long MAX_ELEMENTS = Integer.MAX_VALUE - 8;

  private final int count;
  private final Residuals residuals;
  private final @Nullable Jacobian jacobian;
  private final int maxIterations;
  private final int maxEvaluations;
  private final @Nullable Callback callback;

  private LeastSquares(
      int count,
      Residuals residuals,
      @Nullable Jacobian jacobian,
      int maxIterations,
      int maxEvaluations,
      @Nullable Callback callback) {
    this.count = count;
    this.residuals = residuals;
    this.jacobian = jacobian;
    this.maxIterations = maxIterations;
    this.maxEvaluations = maxEvaluations;
    this.callback = callback;
  }

  /** Returns a problem with {@code count} residuals, whose Jacobian comes from differences. */
  public static LeastSquares of(int count, Residuals residuals) {
    Checks.require(count >= 1, "The number of residuals", count, "at least 1");
    requireNonNull(residuals, "residuals");
    return new LeastSquares(
        count, residuals, null, Checks.DEFAULT_ITERATIONS, Integer.MAX_VALUE, null);
  }

  /** Returns the problem with its own Jacobian, which saves about 2n evaluations an iteration. */
  public LeastSquares withJacobian(Jacobian given) {
    requireNonNull(given, "jacobian");
    return new LeastSquares(count, residuals, given, maxIterations, maxEvaluations, callback);
  }

  /** Returns a problem that stops after this many accepted steps. The default is 10,000. */
  public LeastSquares withMaxIterations(int limit) {
    return new LeastSquares(
        count, residuals, jacobian, Checks.maxIterations(limit), maxEvaluations, callback);
  }

  /**
   * Returns a problem that calls the residuals at most this often. By default there is no limit.
   */
  public LeastSquares withMaxEvaluations(int limit) {
    return new LeastSquares(
        count, residuals, jacobian, maxIterations, Checks.maxEvaluations(limit), callback);
  }

  /** Returns a problem that reports each iteration to {@code given}, which can end the run. */
  public LeastSquares withCallback(Callback given) {
    requireNonNull(given, "callback");
    return new LeastSquares(count, residuals, jacobian, maxIterations, maxEvaluations, given);
  }

  /** Minimizes from {@code start}, which it leaves as it is. The value is Σ rᵢ², not half of it. */
  public Result minimize(double[] start) {
    EvaluationCounter counter = new EvaluationCounter(maxEvaluations);
    Callback watcher = callback;
    Observer<double[]> observer =
        watcher == null ? null : (progress, x) -> Snapshot.show(watcher, progress, x::clone);
    LevenbergMarquardt run =
        new LevenbergMarquardt(
            problem(start.length, counter), start, maxIterations, counter, observer);
    Outcome outcome = run.run();
    return new Result(run.x(), outcome);
  }

  /**
   * Returns s²(JᵀJ)⁻¹ at a solution, where s² = Σ rᵢ² / (m - n) estimates the residuals' variance.
   *
   * @throws IllegalArgumentException if m ≤ n, or the data do not determine some variable
   */
  public Covariance covariance(double[] x) {
    ResidualProblem problem = problem(x.length, new EvaluationCounter(Integer.MAX_VALUE));
    return new Covariance(Covariances.ofResiduals(problem, x.clone()), x.length);
  }

  private ResidualProblem problem(int variables, EvaluationCounter counter) {
    Checks.requireVariables(variables);
    if (Math.max(count, variables + 1L) * (variables + 1L) > MAX_ELEMENTS) {
      throw new IllegalArgumentException(
          "A Jacobian of %,d x %,d does not fit in a Java array. Use Solver.lbfgs(), which needs none"
              .formatted(count, variables));
    }
    // J, its scaled copy and its QR factors, and then the singular value decomposition of R.
    Heap.requireRoom(
        "A least-squares problem with a %,d x %,d Jacobian".formatted(count, variables),
        (3.0 * Math.max(count, variables) + 7.0 * variables) * variables);
    return new ResidualProblem(
        count,
        variables,
        residuals::evaluate,
        jacobian == null ? null : jacobian::evaluate,
        counter);
  }
}
