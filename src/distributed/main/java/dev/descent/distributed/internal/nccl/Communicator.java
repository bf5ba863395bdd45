package dev.descent.distributed.internal.nccl;

import dev.descent.distributed.internal.nccl.Nccl.Function;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.distributed.internal.transport.RankInfo;
import dev.descent.internal.cuda.CudaBackend;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * An NCCL communicator with a watchdog. NCCL's kernels wait for a lost worker for ever, and so
 * would anyone who waits for the device, unless another thread aborts them.
 *
 * <p>NCCL allows one thread at a time in a communicator, and no abort under another thread's call.
 * So the communicator is non-blocking: a call returns at once, and its thread then polls, holding
 * this object's monitor until the call is complete or it gives up. Only the watchdog ends it.
 */
final class Communicator implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger(Communicator.class.getName());
  private static final Duration POLL = Duration.ofMillis(100);

  // How long a close, and then the JVM's exit, wait for the communicator to end.
  private static final Duration CLOSE_WAIT = Duration.ofSeconds(1);
  private static final Duration EXIT_WAIT = Duration.ofSeconds(30);

  private final Nccl nccl;
  private final ProcessGroup group;
  private final RankInfo info;
  private final CudaBackend cuda;
  private final StreamHeartbeat heartbeat;
  private final long handle;
  private final Thread watchdog =
      Thread.ofPlatform().daemon().name("descent-nccl-watchdog").unstarted(this::watchAndEnd);

  private final CompletableFuture<@Nullable Void> ended = new CompletableFuture<>();
  private final AtomicReference<@Nullable RuntimeException> failure = new AtomicReference<>();
  private volatile boolean closing;
  private volatile boolean exiting;

  /** Connects to the other workers' GPUs. */
  Communicator(Nccl nccl, ProcessGroup group, CudaBackend cuda, byte[] id) {
    this.nccl = nccl;
    this.group = group;
    this.cuda = cuda;
    info = group.info();
    heartbeat = new StreamHeartbeat(cuda);
    try {
      handle = nccl.initRank(id, info);
      try {
        call(_ -> {});
      } finally {
        watchdog.start();
      }
    } catch (RuntimeException e) {
      heartbeat.close();
      throw group.error(
          "NCCL could not connect worker %d's GPU to the others. %s"
              .formatted(info.rank(), e.getMessage()),
          e);
    }
  }

  /** Queues work, and times it once the stream has reached it. */
  void watched(long stream, Runnable work) {
    heartbeat.markStart(stream);
    work.run();
    heartbeat.markEnd(stream);
  }

  /** Makes one call or group that takes the handle, and returns once it is on its stream. */
  synchronized void call(LongConsumer call) {
    check();
    if (closing) {
      throw new IllegalStateException("The optimizer is closed");
    }
    try {
      call.accept(handle);
      for (long start = System.nanoTime(); nccl.isInProgress(handle); pause(start)) {
        checkPeers(System.nanoTime() - start, "has been in one NCCL call");
      }
    } catch (RuntimeException e) {
      failure.compareAndSet(null, e);
      LockSupport.unpark(watchdog);
      throw e;
    }
  }

  void check() {
    Throwable cause = failure.get();
    if (cause != null) {
      throw group.error(
          "NCCL was aborted; restart all workers from the last checkpoint. " + cause.getMessage(),
          cause);
    }
  }

  /**
   * Waits for the device, which the watchdog bounds. NCCL ends a communicator only once no graph
   * holds it and the other workers end theirs, so the watchdog may outlast this call.
   */
  @Override
  public void close() {
    try {
      cuda.synchronize();
    } finally {
      synchronized (this) {
        closing = true;
        heartbeat.close();
      }
      LockSupport.unpark(watchdog);
      if (!awaitEnd(CLOSE_WAIT)) {
        delayExit();
      }
    }
  }

  /** A process that exits while one of its threads is inside NCCL may crash or hang. */
  private void delayExit() {
    Runnable leaveNccl =
        () -> {
          exiting = true;
          LockSupport.unpark(watchdog);
          awaitEnd(EXIT_WAIT);
        };
    try {
      Runtime.getRuntime().addShutdownHook(new Thread(leaveNccl, "descent-nccl-exit"));
    } catch (IllegalStateException alreadyExiting) {
      leaveNccl.run();
    }
  }

  private boolean awaitEnd(Duration limit) {
    long nanos = Math.min(limit.toNanos(), info.timeout().toNanos());
    var _ = ended.copy().completeOnTimeout(null, nanos, TimeUnit.NANOSECONDS).join();
    return ended.isDone();
  }

  private void watchAndEnd() {
    try {
      while (isOpenAndHealthy()) {
        LockSupport.parkNanos(POLL.toNanos());
      }
      if (failure.get() != null || !destroy()) {
        nccl.abort(handle);
      }
    } catch (RuntimeException e) {
      LOG.log(System.Logger.Level.WARNING, "NCCL could not end a communicator", e);
    } finally {
      ended.complete(null);
    }
  }

  /** Once this returns false, no other thread is in a call or can start one. */
  private synchronized boolean isOpenAndHealthy() {
    if (closing || failure.get() != null) {
      return false;
    }
    try {
      checkPeers(heartbeat.stalledNanos(), "has been in one collective");
      var _ = nccl.isInProgress(handle);
      return true;
    } catch (RuntimeException e) {
      failure.set(e);
      return false;
    }
  }

  /** Flushes and frees the communicator. Returns false if it must be aborted instead. */
  private boolean destroy() {
    try {
      checkPeers();
      nccl.call(Function.FINALIZE, handle);
      for (long start = System.nanoTime(); nccl.isInProgress(handle); pause(start)) {
        if (exiting) {
          return true; // A graph still holds it, and an abort would wait for that too.
        }
        checkPeers();
      }
    } catch (RuntimeException e) {
      LOG.log(System.Logger.Level.DEBUG, "NCCL could not flush a communicator", e);
      return false;
    }
    nccl.call(Function.DESTROY, handle);
    return true;
  }

  private void checkPeers(long waitedNanos, String wait) {
    checkPeers();
    if (waitedNanos > info.timeout().toNanos()) {
      throw group.error(
          "Worker %d's GPU %s for %s: another worker has died or hangs"
              .formatted(info.rank(), wait, info.timeoutText()),
          null);
    }
  }

  private void checkPeers() {
    if (group.failure() != null) {
      throw group.error("A worker has failed: " + group.failure(), group.failure());
    }
  }

  /** Most calls take microseconds, and the first of each kind takes seconds, as it connects. */
  private static void pause(long start) {
    LockSupport.parkNanos(Math.min((System.nanoTime() - start) / 8, POLL.toNanos()));
  }
}
