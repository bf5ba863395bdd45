package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import org.junit.jupiter.api.Test;

class CpuTensorSolverTest extends TensorSolverContract {
  @Override
  protected Device open() {
    return Device.cpu(2);
  }

  @Override
  protected int rawFits() {
    return 54;
  }

  @Test
  void updatesAJavaArrayInPlace() {
    float[] x = {-1.2f, 1};
    Solver.lbfgs().minimize(rosenbrock(), device.wrap(x));
    assertThat(x).containsExactly(new float[] {1, 1}, within(1e-4f));
  }

  @Test
  void theNumberOfThreadsChangesNoBit() {
    assertThat(after(Solver.lbfgs(), 50_002, 3)).isEqualTo(after(Solver.lbfgs(), 50_002, 1));
    assertThat(after(Solver.bfgs(), 602, 3)).isEqualTo(after(Solver.bfgs(), 602, 1));
    assertThat(after(Solver.newton(), 258, 3)).isEqualTo(after(Solver.newton(), 258, 1));
  }

  private static double[] after(Solver solver, int n, int threads) {
    try (Device cpu = Device.cpu(threads)) {
      Tensor x = cpu.allocate(DType.F64, n);
      x.copyFrom(Mgh.series(n, i -> Math.cos(i)));
      solver.withMaxIterations(4).minimize(rosenbrock(), x);
      return x.toDoubleArray();
    }
  }
}
