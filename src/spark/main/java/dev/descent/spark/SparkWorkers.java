package dev.descent.spark;

import dev.descent.distributed.Worker;
import java.io.Serializable;
import java.time.Duration;
import java.util.Collections;
import java.util.Comparator;
import java.util.Iterator;
import java.util.List;
import java.util.UUID;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.jspecify.annotations.Nullable;
import scala.Tuple2;
import scala.reflect.ClassTag;

/**
 * Runs a function on several workers at once, as a Spark barrier stage. Each is handed a {@link
 * Worker} that has met the others, with the task's first GPU if Spark assigned any. Each run has a
 * random secret of its own, which the workers prove to each other.
 *
 * <p>If one fails, Spark starts all of them again, up to {@code spark.stage.maxConsecutiveAttempts}
 * times in all. So the function should begin by loading its last checkpoint.
 *
 * @param timeout how long a worker waits for another, as in {@link Worker.Builder#timeout}
 */
public record SparkWorkers(Duration timeout) {
  /** What each worker does. It is sent to the executors, and its result is sent back. */
  @FunctionalInterface
  public interface Job<R extends @Nullable Object> extends Serializable {
    /** Runs on one worker, which is closed afterwards. */
    R run(Worker worker) throws Exception;
  }

  /** What each worker does with its partition of the data. */
  @FunctionalInterface
  public interface PartitionJob<T, R extends @Nullable Object> extends Serializable {
    /** Runs on one worker. All must take the same number of steps, however many rows they have. */
    R run(Worker worker, Iterator<T> rows) throws Exception;
  }

  /** Checks the time-out here, where a mistake costs no stage. */
  public SparkWorkers {
    Worker.builder(0, 1).timeout(timeout);
  }

  /** Uses the {@linkplain Worker.Builder#DEFAULT_TIMEOUT default time-out}. */
  public SparkWorkers() {
    this(Worker.Builder.DEFAULT_TIMEOUT);
  }

  /** Runs so many workers, and returns their results by rank. */
  public <R extends @Nullable Object> List<R> run(JavaSparkContext spark, int workers, Job<R> job) {
    checkCount(workers);
    return run(
        spark.parallelize(Collections.nCopies(workers, 0), workers),
        (worker, _) -> job.run(worker));
  }

  /**
   * Runs one worker for each partition, and returns their results by rank. The cluster must have a
   * slot for each at once.
   */
  public <T, R extends @Nullable Object> List<R> run(JavaRDD<T> data, PartitionJob<T, R> job) {
    checkCount(data.getNumPartitions());
    boolean oneHost = data.context().master().startsWith("local");
    ClassTag<Tuple2<Integer, R>> ranked = ClassTag.apply(Tuple2.class);
    return data
        .rdd()
        .barrier()
        .mapPartitions(
            new BarrierTask<>(job, timeout, oneHost, UUID.randomUUID().toString()), false, ranked)
        .toJavaRDD()
        .repartition(1) // Spark retries a failed barrier stage only if it is not the job's last.
        .collect()
        .stream()
        .sorted(Comparator.comparingInt(result -> result._1()))
        .map(result -> result._2())
        .toList();
  }

  private static void checkCount(int workers) {
    Worker.builder(0, workers);
  }
}
