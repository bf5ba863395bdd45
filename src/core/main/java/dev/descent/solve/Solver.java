package dev.descent.solve;

import static dev.descent.solve.Checks.DEFAULT_ITERATIONS;
import static dev.descent.solve.Checks.require;
import static java.util.Objects.requireNonNull;

import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.internal.device.Backends;
import dev.descent.internal.memory.Span;
import dev.descent.internal.solve.Constraints;
import dev.descent.internal.solve.Driver;
import dev.descent.internal.solve.EvaluationCounter;
import dev.descent.internal.solve.Method;
import dev.descent.internal.solve.Problem;
import dev.descent.internal.solve.Settings;
import dev.descent.internal.solve.Space;
import java.util.List;
import java.util.OptionalDouble;
import java.util.OptionalInt;
import java.util.function.Consumer;
import java.util.function.DoubleSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Minimizes a smooth function from its gradient. A solver is an immutable choice of method and
 * limits, which any number of threads may share.
 *
 * {@snippet :
 * Result result = Solver.lbfgs().minimize((x, gradient) -> {
 *   gradient[0] = 2 * (x[0] - 3);
 *   return (x[0] - 3) * (x[0] - 3);
 * }, new double[] {0});
 * }
 *
 * <p>Below, g is the gradient, H the Hessian, s the last step and y the change of g over it. Every
 * method searches its direction for a step that meets the strong Wolfe conditions.
 */
public final class Solver {
  private static final int MAX_HISTORY = 1_000;

  private final Settings settings;
  private final Curvature curvature;
  private final @Nullable Callback callback;

  private Solver(Settings settings, Curvature curvature, @Nullable Callback callback) {
    this.settings = settings;
    this.curvature = curvature;
    this.callback = callback;
  }

  /**
   * Returns Newton's method, with the direction -H⁻¹g. An indefinite H is shifted until it has a
   * Cholesky factor, and a saddle or a maximum is left along its negative curvature.
   */
  public static Solver newton(Hessian hessian) {
    return of(Method.NEWTON, new Curvature.ArrayMatrix(requireNonNull(hessian, "hessian")));
  }

  /** Returns Newton's method with H from differences of the gradient, at 2n evaluations each. */
  public static Solver newton() {
    return of(Method.NEWTON, new Curvature.Unknown());
  }

  /** Returns {@link #newton(Hessian)} for a {@link TensorObjective}. */
  public static Solver tensorNewton(TensorHessian hessian) {
    return of(Method.NEWTON, new Curvature.TensorMatrix(requireNonNull(hessian, "hessian")));
  }

  /** Returns Newton's method with no matrix: conjugate gradients solve Hd = -g approximately. */
  public static Solver newtonCg(HessianProduct product) {
    return of(Method.NEWTON_CG, new Curvature.ArrayProduct(requireNonNull(product, "product")));
  }

  /** Returns Newton-CG with products from differences of the gradient, at one evaluation each. */
  public static Solver newtonCg() {
    return of(Method.NEWTON_CG, new Curvature.Unknown());
  }

  /** Returns {@link #newtonCg(HessianProduct)} for a {@link TensorObjective}. */
  public static Solver tensorNewtonCg(TensorHessianProduct product) {
    return of(Method.NEWTON_CG, new Curvature.TensorProduct(requireNonNull(product, "product")));
  }

  /** Returns Davidon-Fletcher-Powell: the direction is -Gg, and G += ssᵀ/(sᵀy) - GyyᵀG/(yᵀGy). */
  public static Solver dfp() {
    return of(Method.DFP, new Curvature.Unknown());
  }

  /** Returns BFGS: the direction is -B⁻¹g, and B += yyᵀ/(yᵀs) - BssᵀB/(sᵀBs). It takes O(n²). */
  public static Solver bfgs() {
    return of(Method.BFGS, new Curvature.Unknown());
  }

  /** Returns L-BFGS, for any n. It keeps the last 10 pairs of s and y, and up to 90 if n ≤ 372. */
  public static Solver lbfgs() {
    return of(Method.LBFGS, new Curvature.Unknown());
  }

  /**
   * Returns L-BFGS with the given number of pairs, from 1 to 1,000. Each takes two vectors.
   *
   * <p>The history never grows. The test for convergence has a separate one, of one pair, which
   * grows to at most 64 MiB in a small or ill-conditioned problem.
   */
  public static Solver lbfgs(int history) {
    require(history >= 1 && history <= MAX_HISTORY, "history", history, "from 1 to 1,000");
    return new Solver(
        defaults(Method.LBFGS, OptionalInt.of(history)), new Curvature.Unknown(), null);
  }

  /** Returns a solver that stops after this many accepted steps. The default is 10,000. */
  public Solver withMaxIterations(int limit) {
    return with(settings.withLimits(Checks.maxIterations(limit), settings.maxEvaluations()));
  }

  /** Returns a solver that calls the objective at most this often. By default there is no limit. */
  public Solver withMaxEvaluations(int limit) {
    return with(settings.withLimits(settings.maxIterations(), Checks.maxEvaluations(limit)));
  }

  /**
   * Returns a solver that stops when no element of the gradient exceeds {@code tolerance} in size.
   * With 0 it goes on until no step improves. This replaces the default test, which depends on no
   * units. With bounds or an L1 penalty, it is the projected gradient that counts.
   */
  public Solver withGradientTolerance(double tolerance) {
    require(
        tolerance >= 0 && Double.isFinite(tolerance),
        "gradientTolerance",
        tolerance,
        "finite and at least 0");
    return with(settings.withGradientTolerance(tolerance));
  }

  /**
   * Returns a solver that moves by this multiple of each direction, with no line search: for
   * Newton, x -= step H⁻¹g. The value may then rise on the way, and a run that converges returns
   * the point where it did.
   */
  public Solver withFixedStep(double step) {
    require(step > 0 && Double.isFinite(step), "fixedStep", step, "finite and above 0");
    return with(settings.withFixedStep(step));
  }

  /**
   * Returns a solver that keeps each variable within its bounds, and never calls the objective
   * outside them. A start outside them is first moved to the nearest bound. Only L-BFGS has this.
   *
   * @param lower one bound for each variable, or -∞ for none. A tensor's elements count in
   *     row-major order, and a model's parameters in the order of their list
   * @param upper likewise, or +∞ for none. Equal bounds hold a variable fixed
   */
  public Solver withBounds(double[] lower, double[] upper) {
    return with(settings.withConstraints(settings.constraints().withBounds(lower, upper)));
  }

  /**
   * Returns a solver that minimizes the objective plus Σ weights[i] |x[i]|, and reports that sum as
   * the value. A variable that the penalty removes is exactly 0. Only L-BFGS has this.
   *
   * @param weights one for each variable, in the order of {@link #withBounds}; 0 for no penalty
   */
  public Solver withL1(double[] weights) {
    return with(settings.withConstraints(settings.constraints().withL1(weights)));
  }

  /** Returns a solver that reports each iteration to {@code callback}, which can end the run. */
  public Solver withCallback(Callback callback) {
    return new Solver(settings, curvature, requireNonNull(callback, "callback"));
  }

  /**
   * Minimizes in float64 on the CPU, and leaves {@code start} as it is.
   *
   * @throws IllegalArgumentException if the start is empty, or this method's matrix does not fit
   */
  public Result minimize(Objective objective, double[] start) {
    requireVariables(start.length);
    EvaluationCounter counter = new EvaluationCounter(settings.maxEvaluations());
    Objective counted =
        NumericObjective.forRun(objective, start.length, settings.constraints(), counter);
    ArrayProblem problem = new ArrayProblem(counted, curvature);
    try (Space<double[]> space = Backends.arraySpace(start.length)) {
      Driver<double[]> driver = driver(space, problem, counter, _ -> {});
      System.arraycopy(start, 0, driver.x(), 0, start.length);
      Outcome outcome = driver.run();
      return new Result(driver.x(), outcome);
    }
  }

  /**
   * Minimizes on the device of {@code x}, in its type, which is F64 or F32.
   *
   * @param x holds the start, and afterwards the lowest accepted point, even if the objective
   *     throws
   * @throws IllegalArgumentException if {@code x} is empty, or this method's matrix does not fit
   */
  public Outcome minimize(TensorObjective objective, Tensor x) {
    return minimize(objective, Variables.of(x));
  }

  /**
   * Trains a model on a loss that is the same at every call, such as that of one full batch. The
   * solver zeroes the gradients and sets the weights before each call. A callback finds its
   * iteration's point in the weights. The solver leaves the lowest accepted point there, even if
   * the loss throws.
   *
   * @param loss returns the loss at the present weights, and fills every gradient
   * @param parameters dense, on one device, and all F32 or all F64
   */
  public Outcome minimize(DoubleSupplier loss, List<Parameter> parameters) {
    Model model = new Model(loss, parameters);
    return minimize(model, model.weights());
  }

  @Override
  public String toString() {
    return settings.method().toString();
  }

  private Outcome minimize(TensorObjective objective, Variables variables) {
    requireVariables(variables.size());
    try (TensorProblem problem = new TensorProblem(objective, curvature, variables)) {
      EvaluationCounter counter = new EvaluationCounter(settings.maxEvaluations());
      Driver<Span> driver = driver(problem.space(), problem, counter, problem::show);
      variables.gather(driver.x());
      // As a resource, a failure here is added to the objective's exception and does not hide it.
      try (Ending writeBack = () -> variables.scatter(driver.x())) {
        return driver.run();
      }
    }
  }

  /** The last argument puts an accepted point where the callback would look for it. */
  private <V> Driver<V> driver(
      Space<V> space, Problem<V> problem, EvaluationCounter counter, Consumer<V> show) {
    Callback watcher = callback;
    if (watcher == null) {
      return new Driver<>(space, problem, settings, counter, null);
    }
    return new Driver<>(
        space,
        problem,
        settings,
        counter,
        (progress, x) -> {
          show.accept(x);
          return Snapshot.show(watcher, progress, () -> problem.toArray(x));
        });
  }

  private Solver with(Settings changed) {
    if (!changed.constraints().equals(Constraints.NONE)) {
      if (changed.method() != Method.LBFGS) {
        throw new IllegalArgumentException(
            changed.method() + " supports neither bounds nor an L1 penalty; use Solver.lbfgs()");
      }
      if (changed.fixedStep().isPresent()) {
        throw new IllegalArgumentException(
            "withFixedStep cannot be combined with bounds or an L1 penalty, which need a line"
                + " search");
      }
    }
    return new Solver(changed, curvature, callback);
  }

  private interface Ending extends AutoCloseable {
    @Override
    void close();
  }

  private static Solver of(Method method, Curvature curvature) {
    return new Solver(defaults(method, OptionalInt.empty()), curvature, null);
  }

  private static Settings defaults(Method method, OptionalInt history) {
    OptionalDouble none = OptionalDouble.empty();
    return new Settings(
        method, history, DEFAULT_ITERATIONS, Integer.MAX_VALUE, none, none, Constraints.NONE);
  }

  private void requireVariables(long count) {
    Checks.requireVariables(count);
    settings.constraints().requireSize(count);
  }
}
