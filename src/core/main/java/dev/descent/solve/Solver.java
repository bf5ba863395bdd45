package dev.descent.solve;

import static java.util.Objects.requireNonNull;

import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.internal.device.Backends;
import dev.descent.internal.memory.Span;
import dev.descent.internal.solve.Driver;
import dev.descent.internal.solve.Method;
import dev.descent.internal.solve.Settings;
import dev.descent.internal.solve.Space;
import java.util.List;
import java.util.OptionalDouble;
import java.util.OptionalInt;
import java.util.function.DoubleSupplier;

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
  private static final int DEFAULT_ITERATIONS = 10_000;

  private final Settings settings;
  private final Curvature curvature;

  private Solver(Settings settings, Curvature curvature) {
    this.settings = settings;
    this.curvature = curvature;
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

  /** Returns L-BFGS, for any n. It keeps the last 10 pairs of s and y, or up to 40 if n ≤ 100. */
  public static Solver lbfgs() {
    return of(Method.LBFGS, new Curvature.Unknown());
  }

  /** Returns L-BFGS with the given number of pairs, from 1 to 1,000. Each takes two vectors. */
  public static Solver lbfgs(int history) {
    require(history >= 1 && history <= MAX_HISTORY, "history", history, "from 1 to 1,000");
    return new Solver(defaults(Method.LBFGS, OptionalInt.of(history)), new Curvature.Unknown());
  }

  /** Returns a solver that stops after this many accepted steps. The default is 10,000. */
  public Solver withMaxIterations(int limit) {
    require(limit >= 0, "maxIterations", limit, "at least 0");
    return new Solver(settings.withLimits(limit, settings.maxEvaluations()), curvature);
  }

  /** Returns a solver that calls the objective at most this often. By default there is no limit. */
  public Solver withMaxEvaluations(int limit) {
    require(limit >= 1, "maxEvaluations", limit, "at least 1");
    return new Solver(settings.withLimits(settings.maxIterations(), limit), curvature);
  }

  /**
   * Returns a solver that stops when no element of the gradient exceeds {@code tolerance} in size.
   * With 0 it goes on until no step improves. This replaces the default test, which is relative and
   * so does not depend on the objective's scale.
   */
  public Solver withGradientTolerance(double tolerance) {
    require(
        tolerance >= 0 && Double.isFinite(tolerance),
        "gradientTolerance",
        tolerance,
        "finite and at least 0");
    return new Solver(settings.withGradientTolerance(tolerance), curvature);
  }

  /**
   * Returns a solver that moves by this multiple of each direction, with no line search: for
   * Newton, x -= step H⁻¹g. The value may then rise on the way, and a run that converges returns
   * the point where it did.
   */
  public Solver withFixedStep(double step) {
    require(step > 0 && Double.isFinite(step), "fixedStep", step, "finite and above 0");
    return new Solver(settings.withFixedStep(step), curvature);
  }

  /** Returns a solver that reports each iteration to {@code callback}, which can end the run. */
  public Solver withCallback(Callback callback) {
    return new Solver(settings.withCallback(requireNonNull(callback, "callback")), curvature);
  }

  /**
   * Minimizes in float64 on the CPU, and leaves {@code start} as it is.
   *
   * @throws IllegalArgumentException if the start is empty, or this method's matrix does not fit
   */
  public Result minimize(Objective objective, double[] start) {
    requireVariables(start.length);
    ArrayProblem problem = new ArrayProblem(objective, curvature);
    try (Space<double[]> space = Backends.arraySpace(start.length)) {
      Driver<double[]> driver = new Driver<>(space, problem, settings);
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
      Driver<Span> driver = new Driver<>(problem.space(), problem, settings);
      variables.gather(driver.x());
      // As a resource, a failure here is added to the objective's exception and does not hide it.
      try (Ending writeBack = () -> variables.scatter(driver.x())) {
        return driver.run();
      }
    }
  }

  private interface Ending extends AutoCloseable {
    @Override
    void close();
  }

  private static Solver of(Method method, Curvature curvature) {
    return new Solver(defaults(method, OptionalInt.empty()), curvature);
  }

  private static Settings defaults(Method method, OptionalInt history) {
    OptionalDouble none = OptionalDouble.empty();
    return new Settings(method, history, DEFAULT_ITERATIONS, Integer.MAX_VALUE, none, none, null);
  }

  private static void requireVariables(long count) {
    require(count > 0, "The number of variables", count, "at least 1");
  }

  private static void require(boolean holds, String name, Number value, String range) {
    if (!holds) {
      throw new IllegalArgumentException(name + " is " + value + "; it must be " + range);
    }
  }
}
