package dev.descent.benchmarks.checkpoint;

import dev.descent.Device;
import dev.descent.benchmarks.harness.Suite;
import dev.descent.benchmarks.harness.Work;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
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

/** The cases of {@link CheckpointSuite} under JMH, in the temporary folder. */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MILLISECONDS)
@Fork(2)
@Warmup(iterations = 3, time = 1)
@Measurement(iterations = 3, time = 1)
public class CheckpointBenchmark {
  /** Any name from {@code benchmarks/run checkpoints --list}. */
  @Param({"save/medium", "load/medium", "load/many"})
  public String checkpoint;

  private Device device;
  private Path folder;
  private Work work;

  /** Builds the optimizer, and saves the file to load or to replace. */
  @Setup
  public void build() throws IOException {
    CheckpointSuite suite = new CheckpointSuite();
    CheckpointSuite.Case subject = Suite.find(suite.cases(), suite::name, checkpoint);
    device = Device.cpu();
    folder = Files.createTempDirectory("descent-benchmark");
    work = CheckpointSuite.prepare(subject, device, folder.resolve("checkpoint"));
  }

  /** One save or load. */
  @Benchmark
  public void warm() {
    work.run();
  }

  /** The first load in a JVM, or its second save. The file is in the system's cache. */
  @Benchmark
  @BenchmarkMode(Mode.SingleShotTime)
  @Fork(5)
  @Warmup(iterations = 0)
  @Measurement(iterations = 1)
  public void cold() {
    warm();
  }

  /** Deletes the files. */
  @TearDown
  public void close() throws IOException {
    device.close();
    try (Stream<Path> files = Files.walk(folder)) {
      for (Path file : files.sorted(Comparator.reverseOrder()).toList()) {
        Files.delete(file);
      }
    }
  }
}
