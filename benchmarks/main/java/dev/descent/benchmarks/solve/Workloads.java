package dev.descent.benchmarks.solve;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.solve.Hessian;
import dev.descent.solve.Objective;
import dev.descent.solve.Solver;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/**
 * What is timed, in seconds. Iterations run on the bowl Σ wᵢ(xᵢ - 1)² / 2 from 0, with wᵢ = 1 + i
 * mod 1,000, as they do in {@code peers/solve_speed.py}.
 */
final class Workloads {
  private Workloads() {}

  static double iterationOnArrays(Solver solver, int n) {
    Stopwatch stopwatch = new Stopwatch();
    Objective bowl =
        (x, gradient) -> {
          double sum = 0;
          for (int i = 0; i < n; i++) {
            gradient[i] = weight(i) * (x[i] - 1);
            sum += gradient[i] * (x[i] - 1) / 2;
          }
          return sum;
        };
    stopwatch
        .watch(solver)
        .minimize((x, g) -> stopwatch.exclude(() -> bowl.evaluate(x, g)), new double[n]);
    return stopwatch.seconds();
  }

  /** The objective goes through the host, and waits for the device before its time is excluded. */
  static double iterationOnTensors(Solver solver, Device device, DType type, int n) {
    Stopwatch stopwatch = new Stopwatch();
    try (Arena arena = Arena.ofConfined();
        Tensor start = device.allocate(type, n)) {
      MemorySegment host = arena.allocate(start.byteSize(), Double.BYTES);
      stopwatch
          .watch(solver)
          .minimize(
              (x, gradient) -> {
                device.synchronize();
                return stopwatch.exclude(
                    () -> {
                      x.copyTo(0, host);
                      double value = bowlInPlace(host, type, n);
                      gradient.copyFrom(0, host);
                      return value;
                    });
              },
              start);
    }
    return stopwatch.seconds();
  }

  /**
   * A whole solve from 0 on default settings, less the objective and the Hessian, of ½xᵀAx - Σxᵢ +
   * cΣxᵢ⁴/4 with Aᵢⱼ = 1/(1 + |i - j|).
   */
  static double newton(int n, double c) {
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
    double[] times = new double[n <= 1_000 ? 21 : 5];
    for (int run = 0; run < times.length; run++) {
      Stopwatch stopwatch = new Stopwatch();
      Hessian hessian =
          (x, out) ->
              stopwatch.exclude(
                  () -> {
                    System.arraycopy(matrix, 0, out, 0, out.length);
                    for (int i = 0; i < n; i++) {
                      out[i * n + i] += 3 * c * x[i] * x[i];
                    }
                    return 0;
                  });
      Objective timed = (x, g) -> stopwatch.exclude(() -> objective.evaluate(x, g));
      long start = System.nanoTime();
      boolean converged = Solver.newton(hessian).minimize(timed, new double[n]).converged();
      double seconds = (System.nanoTime() - start) / 1e9 - stopwatch.excludedSeconds();
      times[run] = converged ? seconds : Double.NaN;
    }
    return Stopwatch.median(times);
  }

  /** A whole solve, objective included, to SciPy's default gradient tolerance. */
  static double rosenbrock(Solver solver) {
    Objective objective =
        (x, gradient) -> {
          double valley = x[1] - x[0] * x[0];
          gradient[0] = -400 * x[0] * valley - 2 * (1 - x[0]);
          gradient[1] = 200 * valley;
          return 100 * valley * valley + (1 - x[0]) * (1 - x[0]);
        };
    Solver tolerant = solver.withGradientTolerance(1e-5);
    double[] times = new double[20_000];
    for (int i = 0; i < times.length; i++) {
      long start = System.nanoTime();
      boolean converged = tolerant.minimize(objective, new double[] {-1.2, 1}).converged();
      times[i] = converged ? (System.nanoTime() - start) / 1e9 : Double.NaN;
    }
    return Stopwatch.median(Arrays.copyOfRange(times, times.length / 2, times.length));
  }

  /** Replaces x with the gradient. */
  private static double bowlInPlace(MemorySegment x, DType type, int n) {
    double sum = 0;
    for (int i = 0; i < n; i++) {
      double offset =
          (type == DType.F32 ? x.getAtIndex(JAVA_FLOAT, i) : x.getAtIndex(JAVA_DOUBLE, i)) - 1;
      sum += weight(i) * offset * offset / 2;
      if (type == DType.F32) {
        x.setAtIndex(JAVA_FLOAT, i, (float) (weight(i) * offset));
      } else {
        x.setAtIndex(JAVA_DOUBLE, i, weight(i) * offset);
      }
    }
    return sum;
  }

  private static double weight(int i) {
    return 1 + i % 1_000;
  }
}
