package dev.descent.distributed.internal.nccl;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import dev.descent.distributed.internal.nccl.Nccl.Function;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.distributed.internal.transport.RankInfo;
import dev.descent.internal.cuda.CudaBackend;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * An NCCL communicator with a watchdog. NCCL's kernels wait for a lost worker for ever, and so
 * would anyone who waits for the device, unless another thread aborts them.
 */
final class Communicator implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger(Communicator.class.getName());
  private static final long POLL_MILLIS = 100;

  /** How long an abort lets a call in progress finish, and how long a close waits for NCCL. */
  private static final long GRACE_MILLIS = 1000;

  private final Nccl nccl;
  private final ProcessGroup group;
  private final CudaBackend cuda;
  private final long handle;
  private final StreamHeartbeat heartbeat;
  private final Thread watchdog =
      Thread.ofPlatform().daemon().name("descent-nccl-watchdog").unstarted(this::watchAndEnd);

  private final CompletableFuture<@Nullable Void> ended = new CompletableFuture<>();
  private volatile @Nullable Throwable failure;
  private volatile boolean inUse;
  private volatile boolean closing;

  private Communicator(Nccl nccl, ProcessGroup group, CudaBackend cuda, long handle) {
    this.nccl = nccl;
    this.group = group;
    this.cuda = cuda;
    this.handle = handle;
    this.heartbeat = new StreamHeartbeat(cuda);
  }

  /** Connects to the other workers' GPUs. NCCL has no time-out for that, so it gets a thread. */
  static Communicator open(Nccl nccl, ProcessGroup group, CudaBackend cuda, byte[] id) {
    RankInfo info = group.info();
    CompletableFuture<Long> handle =
        CompletableFuture.supplyAsync(
            () -> nccl.initRank(id, info), Thread.ofPlatform().daemon()::start);
    try {
      long connected = handle.orTimeout(info.timeout().toMillis(), MILLISECONDS).join();
      Communicator communicator = new Communicator(nccl, group, cuda, connected);
      communicator.watchdog.start();
      return communicator;
    } catch (CompletionException e) {
      Throwable cause = e.getCause();
      String reason =
          cause == null || cause instanceof TimeoutException
              ? "it took more than " + info.timeoutText()
              : cause.getMessage();
      throw group.error(
          "NCCL could not connect worker %d's GPU to the others: %s".formatted(info.rank(), reason),
          cause);
    }
  }

  /** Queues work, and times it once the stream has reached it. */
  void watched(long stream, Runnable work) {
    heartbeat.markStart(stream);
    work.run();
    heartbeat.markEnd(stream);
  }

  /** Makes one call that takes the handle. An abort frees that, so none starts after it. */
  void call(LongConsumer call) {
    inUse = true;
    try {
      check();
      if (closing) {
        throw new IllegalStateException("The optimizer is closed");
      }
      call.accept(handle);
    } finally {
      inUse = false;
    }
  }

  void check() {
    Throwable cause = failure;
    if (cause != null) {
      throw group.error(
          "NCCL was aborted; restart all workers from the last checkpoint. " + cause.getMessage(),
          cause);
    }
  }

  /**
   * Waits for the device, which the watchdog bounds. NCCL ends a communicator only once the other
   * workers do, and no graph holds it, so the watchdog does that and may outlast this call.
   */
  @Override
  public void close() {
    try (heartbeat) {
      try {
        cuda.synchronize();
      } finally {
        closing = true;
        LockSupport.unpark(watchdog);
        long millis = Math.min(GRACE_MILLIS, group.info().timeout().toMillis());
        var _ = ended.copy().completeOnTimeout(null, millis, MILLISECONDS).join();
      }
    }
  }

  private void watchAndEnd() {
    try {
      watch();
      if (failure == null) {
        nccl.call(group.failure() == null ? Function.DESTROY : Function.ABORT, handle);
      }
    } catch (RuntimeException e) {
      LOG.log(System.Logger.Level.WARNING, "NCCL could not end a communicator", e);
    } finally {
      ended.complete(null);
    }
  }

  private void watch() {
    RankInfo info = group.info();
    try {
      while (!closing) {
        if (group.failure() != null) {
          throw group.error("A worker has failed: " + group.failure(), group.failure());
        }
        if (heartbeat.stalledNanos() > info.timeout().toNanos()) {
          throw group.error(
              "Worker %d's GPU has been in one collective for %s: another worker has died or hangs"
                  .formatted(info.rank(), info.timeoutText()),
              null);
        }
        nccl.checkAsyncError(handle);
        LockSupport.parkNanos(MILLISECONDS.toNanos(POLL_MILLIS));
      }
    } catch (RuntimeException e) {
      abort(e);
    }
  }

  private void abort(RuntimeException cause) {
    failure = cause;
    long deadline = System.nanoTime() + MILLISECONDS.toNanos(GRACE_MILLIS);
    while (inUse && System.nanoTime() - deadline < 0) {
      LockSupport.parkNanos(MILLISECONDS.toNanos(1));
    }
    nccl.abort(handle);
  }
}
