package dev.descent.distributed;

import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.distributed.transport.Transport;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/**
 * A transport of a user's own, between threads. It buffers nothing and insists on equal sizes, as
 * MPI may, and counts what it carries.
 */
public final class MemoryNetwork {
  private record Route(int from, int to, int tag, boolean sends) {}

  private record Posted(MemorySegment memory, CompletableFuture<Void> done) {}

  private final Map<Route, Queue<Posted>> waiting = new HashMap<>();
  private final Set<Integer> closed = new HashSet<>();
  private final long[] bytes = new long[Transport.TAGS];
  private long messages;

  /** Runs a job on so many workers of this network, and returns their results by rank. */
  public <T> List<T> run(int count, WorkerThreads.Job<T> job) {
    return WorkerThreads.each(
        count,
        rank -> {
          try (Worker worker =
              Worker.builder(rank, count).timeout(WorkerThreads.PATIENT).join(transport(rank))) {
            return job.run(worker);
          }
        });
  }

  /** Returns the bytes that have arrived with a tag. Those of tag 1 were sent ahead of a step. */
  public synchronized long bytes(int tag) {
    return bytes[tag];
  }

  /** Waits until more than so many bytes that were sent ahead of a step have arrived. */
  public synchronized void awaitEarlyBytes(long known) throws InterruptedException {
    long deadline = System.nanoTime() + WorkerThreads.PATIENT.toNanos();
    while (bytes[1] <= known) {
      assertThat(deadline - System.nanoTime()).as("the time left for early bytes").isPositive();
      wait(1000);
    }
  }

  synchronized long messages() {
    return messages;
  }

  private Transport transport(int rank) {
    return new Transport() {
      @Override
      public Request send(int peer, int tag, MemorySegment message) {
        return post(new Route(rank, peer, tag, true), message);
      }

      @Override
      public Request receive(int peer, int tag, MemorySegment message) {
        return post(new Route(peer, rank, tag, false), message);
      }

      @Override
      public void close() {
        disconnect(rank);
      }
    };
  }

  private synchronized Transport.Request post(Route route, MemorySegment memory) {
    Posted own = new Posted(memory, new CompletableFuture<>());
    Posted other = queue(new Route(route.from(), route.to(), route.tag(), !route.sends())).poll();
    if (other == null) {
      queue(route).add(own);
      failClosedRoutes();
    } else {
      assertThat(memory.byteSize()).isPositive().isEqualTo(other.memory().byteSize());
      var _ = route.sends() ? other.memory().copyFrom(memory) : memory.copyFrom(other.memory());
      bytes[route.tag()] += memory.byteSize();
      messages++;
      own.done().complete(null);
      other.done().complete(null);
      notifyAll();
    }
    return time -> {
      try {
        own.done().get(time.toNanos(), TimeUnit.NANOSECONDS);
        return true;
      } catch (TimeoutException e) {
        return false;
      } catch (ExecutionException | InterruptedException e) {
        throw new IOException(e);
      }
    };
  }

  private synchronized void disconnect(int rank) {
    closed.add(rank);
    failClosedRoutes();
  }

  private void failClosedRoutes() {
    waiting.forEach(
        (route, queue) -> {
          while (!queue.isEmpty()
              && (closed.contains(route.from()) || closed.contains(route.to()))) {
            queue.remove().done().completeExceptionally(new IOException("closed"));
          }
        });
  }

  private Queue<Posted> queue(Route route) {
    return waiting.computeIfAbsent(route, _ -> new ArrayDeque<>());
  }
}
