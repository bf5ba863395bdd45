package dev.descent.benchmarks.solve;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.benchmarks.harness.Timing;
import dev.descent.solve.Hessian;
import dev.descent.solve.Objective;
import dev.descent.solve.Solver;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.BiConsumer;
import java.util.function.Supplier;

/**
 * What is timed. Iterations run on the bowl Σ wᵢxᵢ² / 2 from -1, with wᵢ = 1 + i mod 1,000. That is
 * the bowl of {@code peers/solve_peer.py}, moved to 0 so that fp32's rounding of x does not end the
 * run.
 */
final class Workloads {
  /** After this many iterations, a history of 10 is full. */
  private static final int UNTIMED_ITERATIONS = 11;

  private static final int TIMED_ITERATIONS = 4;

  private Workloads() {}

  static Supplier<Timing> iterationOnArrays(Solver solver, int n) {
    Objective bowl =
        (x, gradient) -> {
          double sum = 0;
          for (int i = 0; i < n; i++) {
            gradient[i] = weight(i) * x[i];
            sum += gradient[i] * x[i] / 2;
          }
          return sum;
        };
    return iteration(
        solver,
        (limited, clock) ->
            limited.minimize((x, g) -> clock.exclude(() -> bowl.evaluate(x, g)), start(n)));
  }

  /** The objective goes through the host, and waits for the device before its time is excluded. */
  static Supplier<Timing> iterationOnTensors(Solver solver, Device device, DType type, int n) {
    return iteration(
        solver,
        (limited, clock) -> {
          try (Arena arena = Arena.ofConfined();
              Tensor start = device.allocate(type, n)) {
            start.copyFrom(start(n));
            MemorySegment host = arena.allocate(start.byteSize(), Double.BYTES);
            limited.minimize(
                (x, gradient) -> {
                  device.synchronize();
                  return clock.exclude(
                      () -> {
                        x.copyTo(0, host);
                        double value = bowlInPlace(host, type, n);
                        gradient.copyFrom(0, host);
                        return value;
                      });
                },
                start);
          }
        });
  }

  /** Each sample is the median of the last iterations of one short run. */
  private static Supplier<Timing> iteration(
      Solver solver, BiConsumer<Solver, SolverClock> minimize) {
    int iterations = UNTIMED_ITERATIONS + TIMED_ITERATIONS;
    return () -> {
      SolverClock clock = new SolverClock();
      long[] ends = new long[iterations + 1];
      Solver limited =
          solver
              .withGradientTolerance(0)
              .withMaxIterations(iterations)
              .withCallback(
                  iteration -> {
                    ends[iteration.number()] = clock.nanos();
                    return true;
                  });
      minimize.accept(limited, clock);
      require(ends[iterations] != 0, "The run ended before it could be timed");
      List<Timing> timings = new ArrayList<>();
      for (int i = UNTIMED_ITERATIONS; i < iterations; i++) {
        timings.add(Timing.ofNanos(ends[i + 1] - ends[i]));
      }
      return Timing.median(timings);
    };
  }

  /**
   * A whole solve from 0 on default settings, less the objective and the Hessian, of ½xᵀAx - Σxᵢ +
   * cΣxᵢ⁴/4 with Aᵢⱼ = 1/(1 + |i - j|).
   */
  static Supplier<Timing> newton(int n, double c) {
    double[] matrix = new double[n * n];
    Arrays.setAll(matrix, k -> 1.0 / (1 + Math.abs(k / n - k % n)));
    Objective objective =
        (x, gradient) -> {
          double sum = 0;
          for (int i = 0; i < n; i++) {
            double product = 0;
            for (int j = 0; j < n; j++) {
              product += matrix[i * n + j] * x[j];
            }
            double cube = c * x[i] * x[i] * x[i];
            gradient[i] = product - 1 + cube;
            sum += x[i] * (product / 2 - 1 + cube / 4);
          }
          return sum;
        };
    return () -> {
      SolverClock clock = new SolverClock();
      Hessian hessian =
          (x, out) ->
              clock.exclude(
                  () -> {
                    System.arraycopy(matrix, 0, out, 0, out.length);
                    for (int i = 0; i < n; i++) {
                      out[i * n + i] += 3 * c * x[i] * x[i];
                    }
                    return 0;
                  });
      Objective excluded = (x, g) -> clock.exclude(() -> objective.evaluate(x, g));
      long start = clock.nanos();
      solve(Solver.newton(hessian), excluded, new double[n]);
      return Timing.ofNanos(clock.nanos() - start);
    };
  }

  /** A whole solve, objective included, to SciPy's default gradient tolerance. */
  static Supplier<Timing> rosenbrock(Solver solver) {
    Objective objective =
        (x, gradient) -> {
          double valley = x[1] - x[0] * x[0];
          gradient[0] = -400 * x[0] * valley - 2 * (1 - x[0]);
          gradient[1] = 200 * valley;
          return 100 * valley * valley + (1 - x[0]) * (1 - x[0]);
        };
    Solver tolerant = solver.withGradientTolerance(1e-5);
    return () -> {
      long start = System.nanoTime();
      solve(tolerant, objective, new double[] {-1.2, 1});
      return Timing.ofNanos(System.nanoTime() - start);
    };
  }

  private static void solve(Solver solver, Objective objective, double[] start) {
    require(solver.minimize(objective, start).converged(), "A timed solve did not converge");
  }

  private static void require(boolean condition, String problem) {
    if (!condition) {
      throw new IllegalStateException(problem);
    }
  }

  /** Replaces x with the gradient. */
  private static double bowlInPlace(MemorySegment x, DType type, int n) {
    double sum = 0;
    for (int i = 0; i < n; i++) {
      double offset =
          type == DType.F32 ? x.getAtIndex(JAVA_FLOAT, i) : x.getAtIndex(JAVA_DOUBLE, i);
      sum += weight(i) * offset * offset / 2;
      if (type == DType.F32) {
        x.setAtIndex(JAVA_FLOAT, i, (float) (weight(i) * offset));
      } else {
        x.setAtIndex(JAVA_DOUBLE, i, weight(i) * offset);
      }
    }
    return sum;
  }

  private static double[] start(int n) {
    double[] start = new double[n];
    Arrays.fill(start, -1);
    return start;
  }

  private static double weight(int i) {
    return 1 + i % 1_000;
  }
}
