package dev.descent.benchmarks.solve;

import dev.descent.Device;
import dev.descent.benchmarks.harness.Suite;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/** The cases of {@link SolverSuite} under JMH, each as a whole run with its objective. */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MILLISECONDS)
@Fork(2)
@Warmup(iterations = 3, time = 1)
@Measurement(iterations = 3, time = 1)
public class SolverBenchmark {
  /** Any name from {@code benchmarks/run solvers --list .}, or a fit of another size. */
  @Param({"rosenbrock/lbfgs", "newton/500/quartic", "fit/l1/1000x500/0.3", "fit/peaks/2000x11"})
  public String solve;

  private Device device;
  private Supplier<?> run;

  /** Makes the problem's data. */
  @Setup
  public void build() {
    device = Device.cpu();
    if (solve.startsWith("fit/")) {
      Fit fit = Fits.named(solve);
      run = () -> fit.descent(Fits.NEVER_ENOUGH);
    } else {
      run =
          Suite.find(new SolverSuite().runs(), SolverSuite.Run::name, solve).sample().apply(device);
    }
  }

  /** A run from the start to its end. */
  @Benchmark
  public Object warm() {
    return run.get();
  }

  /** The first run in a JVM. */
  @Benchmark
  @BenchmarkMode(Mode.SingleShotTime)
  @Fork(5)
  @Warmup(iterations = 0)
  @Measurement(iterations = 1)
  public Object cold() {
    return warm();
  }

  /** Stops the device's threads. */
  @TearDown
  public void close() {
    device.close();
  }
}
