package dev.descent.distributed;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

/** Workers as threads of this JVM, connected over loopback as processes would be. */
public final class WorkerThreads {
  /** For tests in which nobody should ever time out, however busy the machine is. */
  public static final Duration PATIENT = Duration.ofSeconds(150);

  /** Work for one of some workers that have met. */
  public interface Job<T> {
    T run(Worker worker) throws Exception;
  }

  /** Work for one thread. */
  public interface Task<T> {
    T run(int rank) throws Exception;
  }

  private WorkerThreads() {}

  /** Runs a job on so many workers, and returns their results by rank. */
  public static <T> List<T> run(int count, Job<T> job) {
    List<Worker> workers = join(count);
    return each(
        count,
        rank -> {
          try (Worker worker = workers.get(rank)) {
            return job.run(worker);
          }
        });
  }

  /** Returns workers that have met, which the caller closes. */
  public static List<Worker> join(int count) {
    CompletableFuture<InetSocketAddress> first = new CompletableFuture<>();
    return each(
        count,
        rank ->
            Worker.builder(rank, count)
                .meetAt(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
                .timeout(PATIENT)
                .secret("of the tests")
                .join(own -> rank == 0 && first.complete(own) ? own : first.join()));
  }

  /** Runs a task on so many threads, and fails with the first failure once all have ended. */
  public static <T> List<T> each(int count, Task<T> task) {
    List<T> results = new ArrayList<>(Collections.nCopies(count, null));
    List<Throwable> failures = Collections.synchronizedList(new ArrayList<>());
    IntStream.range(0, count)
        .mapToObj(
            rank ->
                CompletableFuture.runAsync(
                    () -> {
                      try {
                        results.set(rank, task.run(rank));
                      } catch (Throwable e) {
                        failures.add(e);
                      }
                    },
                    Thread.ofPlatform().daemon()::start))
        .toList()
        .forEach(CompletableFuture::join);
    if (!failures.isEmpty()) {
      AssertionError error =
          new AssertionError("The workers threw " + failures, failures.getFirst());
      failures.stream().skip(1).forEach(error::addSuppressed);
      throw error;
    }
    return results;
  }
}
