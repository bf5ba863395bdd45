package dev.descent.benchmarks.step;

import dev.descent.Device;
import dev.descent.benchmarks.harness.Processor;
import dev.descent.benchmarks.harness.Suite;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Level;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/** The cases of {@link StepSuite} under JMH. */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MILLISECONDS)
@Fork(2)
@Warmup(iterations = 3, time = 1)
@Measurement(iterations = 3, time = 1)
public class StepBenchmark {
  /** What else the JVM has run. */
  public enum Jvm {
    FRESH,
    /** Every rule, on every type, storage and kind of memory. */
    WARMED
  }

  /** Any name from {@code benchmarks/run --list}. */
  @Param({"gpt2/adamw", "gpt2/bf16-adamw", "gpt2/compact-adamw", "lora/adamw", "tiny/adamw"})
  public String step;

  @Param("CPU")
  public Processor device;

  @Param("FRESH")
  public Jvm jvm;

  private Device opened;
  private Steps steps;

  /** Builds the optimizer, and takes no step. */
  @Setup
  public void build() {
    opened = device.open(Runtime.getRuntime().availableProcessors());
    if (StepSuite.isEmulator(opened)) {
      throw new IllegalStateException("The CUDA emulator is for tests, and is never timed");
    }
    Case subject = Suite.find(Catalog.all(opened.isCuda()), Case::name, step);
    if (jvm == Jvm.WARMED) {
      FullWarmUp.warm(opened);
    }
    steps = new Steps(opened, subject, new Inputs(opened, Inputs.Layout.of(subject)));
  }

  /** Stands in for the backward pass. */
  @Setup(Level.Invocation)
  public void prepare() {
    steps.prepare();
  }

  /** A step, until its work is complete. */
  @Benchmark
  public void warm() {
    steps.run();
    opened.synchronize();
  }

  /** The first step in a JVM, which includes compiling its loops. */
  @Benchmark
  @BenchmarkMode(Mode.SingleShotTime)
  @Fork(5)
  @Warmup(iterations = 0)
  @Measurement(iterations = 1)
  public void cold() {
    warm();
  }

  /** Fails the run if the last step was skipped. */
  @TearDown
  public void close() {
    steps.verify();
    opened.close();
  }
}
