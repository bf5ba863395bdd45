package dev.descent.spark;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Rule;
import dev.descent.distributed.Listeners;
import dev.descent.distributed.ShardedOptimizer;
import dev.descent.distributed.Toy;
import dev.descent.distributed.Worker;
import dev.descent.solve.Result;
import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** A real cluster of two executor JVMs on loopback. Its GPUs are only numbers, and never opened. */
@Timeout(300)
class SparkWorkersTest {
  private static final SparkWorkers WORKERS = new SparkWorkers(Duration.ofSeconds(90));
  private static final int STEPS = 4;
  private static JavaSparkContext spark;

  @BeforeAll
  static void startCluster() throws IOException {
    Path home = Path.of(System.getenv("SPARK_HOME"));
    Files.createDirectories(home.resolve("jars"));
    Files.writeString(home.resolve("RELEASE"), "");
    Path discovery = home.resolve("find-gpus");
    Files.writeString(discovery, "#!/bin/sh\necho '{\"name\": \"gpu\", \"addresses\": [\"3\"]}'\n");
    assertThat(discovery.toFile().setExecutable(true)).isTrue();
    spark =
        new JavaSparkContext(
            new SparkConf()
                .setAppName("test")
                .setMaster("local-cluster[2,1,512]")
                .set("spark.ui.enabled", "false")
                .set("spark.master.rest.enabled", "false")
                .set("spark.executor.memory", "512m")
                .set("spark.executor.extraClassPath", System.getProperty("java.class.path"))
                .set("spark.executor.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
                .set("spark.worker.resource.gpu.amount", "1")
                .set("spark.worker.resource.gpu.discoveryScript", discovery.toString())
                .set("spark.executor.resource.gpu.amount", "1")
                .set("spark.task.resource.gpu.amount", "1")
                .set("spark.stage.maxConsecutiveAttempts", "2")
                .set("spark.scheduler.barrier.maxConcurrentTasksCheck.interval", "1s")
                .set("spark.scheduler.barrier.maxConcurrentTasksCheck.maxFailures", "200"));
  }

  @AfterAll
  static void stopCluster() {
    spark.close();
  }

  private static Optimizer.Builder builder(Device device, Toy toy) {
    return Optimizer.builder(device).add(Rule.momentum(0.1), toy.parameters()).clipNorm(5);
  }

  /** Resumes, and saves after each step. On the first attempt a doomed worker dies in step 3. */
  private static float[] train(Worker worker, File folder, boolean doomed) {
    AtomicBoolean dies = new AtomicBoolean();
    try (Device device = Device.cpu(1)) {
      Toy toy = new Toy(device, DType.F32, worker.rank());
      Optimizer.Builder builder =
          builder(device, toy)
              .reduceNorm(
                  (_, _) -> {
                    if (dies.get()) {
                      Runtime.getRuntime().halt(137);
                    }
                  });
      try (Optimizer optimizer = worker.shard(builder)) {
        if (ShardedOptimizer.hasCheckpoint(folder.toPath())) {
          optimizer.load(folder.toPath());
        }
        int attempt = TaskContext.get().stageAttemptNumber();
        assertThat(optimizer.report().steps()).isEqualTo(2L * attempt);
        for (long step = optimizer.report().attemptedSteps(); step < STEPS; step++) {
          dies.set(doomed && attempt == 0 && step == 2);
          toy.backward(step, worker.rank(), worker.worldSize());
          optimizer.step();
          optimizer.save(folder.toPath());
        }
        return toy.weights();
      }
    }
  }

  @Test
  void workersMatchOneOptimizerEvenWhenAnExecutorIsKilled(@TempDir File calm, @TempDir File rough) {
    List<float[]> unbroken = WORKERS.run(spark, 2, worker -> train(worker, calm, false));
    try (Device device = Device.cpu(1)) {
      Toy toy = new Toy(device, DType.F32, 0);
      Optimizer single = builder(device, toy).build();
      for (int step = 0; step < STEPS; step++) {
        toy.backward(step, 0, 1);
        single.step();
      }
      Toy.assertClose(unbroken.getFirst(), toy.weights(), 1e-6);
    }

    List<float[]> restarted =
        WORKERS.run(
            spark,
            2,
            worker -> {
              float[] weights = train(worker, rough, worker.rank() == 1);
              assertThat(TaskContext.get().stageAttemptNumber()).isOne();
              return weights;
            });
    assertThat(restarted).containsExactly(unbroken.getFirst(), unbroken.getFirst());
  }

  @Test
  void eachWorkerGetsItsPartitionAndItsGpuAndListensOnLoopbackAlone() {
    List<String> results =
        WORKERS.run(
            spark.parallelize(List.of(1, 2, 3, 4, 5), 2),
            (worker, rows) -> {
              List<Integer> own = new ArrayList<>();
              rows.forEachRemaining(own::add);
              assertListensOnLoopback();
              return own + " of " + worker.sum(own.size()) + " on " + worker.gpu().orElseThrow();
            });
    assertThat(results).containsExactly("[1, 2] of 5.0 on 3", "[3, 4, 5] of 5.0 on 3");
    assertListensOnLoopback(); // The driver, with the cluster's master and its workers.
  }

  private static void assertListensOnLoopback() {
    assertThat(Listeners.of(ProcessHandle.current()))
        .isNotEmpty()
        .allMatch(InetAddress::isLoopbackAddress);
  }

  @Test
  void theDriverHearsTheCauseOfAFailure() {
    assertThatThrownBy(
            () ->
                WORKERS.run(
                    spark,
                    2,
                    worker -> {
                      if (worker.rank() == 1) {
                        throw new IOException("no such data");
                      }
                      return worker.sum(1);
                    }))
        .hasMessageContaining("Worker 1 failed: java.io.IOException: no such data");
  }

  @Test
  void badSettingsAreRefusedOnTheDriver() {
    assertThatIllegalArgumentException().isThrownBy(() -> new SparkWorkers(Duration.ZERO));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> WORKERS.run(spark, 0, Worker::rank))
        .withMessageContaining("world size is 0");
  }

  @Test
  void anExecutorsAddressYieldsItsHost() {
    assertThat(List.of("127.0.0.1:4040", "127.0.0.1", "[::1]:4040", "[::1]"))
        .map(BarrierTask::host)
        .containsExactly("127.0.0.1", "127.0.0.1", "[::1]", "[::1]");
  }

  @Test
  void theManualsFitOverAnRddFindsTheLogOdds() throws IOException {
    String source = Files.readString(Path.of("test/java/dev/descent/spark/SparkFit.java"));
    assertThat(Path.of("../../docs/fitting-on-spark.md"))
        .content(StandardCharsets.UTF_8)
        .contains(source.substring(source.indexOf("import ")));
    // A quarter of the labels are 1 where the feature is 0, and two thirds where it is 1.
    List<String> lines =
        IntStream.range(0, 240)
            .mapToObj(i -> i < 120 ? (i % 4 == 0 ? "1,0" : "0,0") : (i % 3 == 0 ? "0,1" : "1,1"))
            .toList();
    Result fit = SparkFit.fit(spark, spark.parallelize(lines, 3));
    assertThat(fit.converged()).as("%s", fit).isTrue();
    assertThat(fit.x()).containsExactly(new double[] {-Math.log(3), Math.log(6)}, within(1e-6));
  }
}
