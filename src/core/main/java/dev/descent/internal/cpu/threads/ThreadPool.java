package dev.descent.internal.cpu.threads;

import java.util.Objects;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * A work-stealing pool that runs numbered tasks without allocating.
 *
 * <p>Each thread starts on its own range of the tasks, so that it meets the same data, still in its
 * cache, on the next run. It then takes what the others have left. The calling thread works too,
 * and never waits for a thread to wake, which can take longer than a small step.
 */
public final class ThreadPool implements AutoCloseable {
  /** Work that is split into numbered tasks. */
  public interface Job {
    /** Runs one task on the thread numbered {@code thread}, where 0 is the caller. */
    void run(int task, int thread);
  }

  /** Long enough to bridge the passes of one step, short enough not to slow a backward pass. */
  private static final long SPIN_NANOS = 50_000;

  /** Ints between the cursors, to give each a cache line of its own. */
  private static final int STRIDE = 32;

  private static final int NO_ENTRY = Integer.MIN_VALUE;

  private final Thread[] helpers;
  private final AtomicIntegerArray cursors;

  /** The number of helpers inside the current run, plus {@link #NO_ENTRY} once none may enter. */
  private final AtomicInteger activeHelpers = new AtomicInteger(NO_ENTRY);

  private final AtomicReference<@Nullable Throwable> failure = new AtomicReference<>();
  private final AtomicInteger round = new AtomicInteger();
  private volatile boolean closed;
  private boolean started;
  private @Nullable Job job;
  private int tasks;

  public ThreadPool(int threads) {
    cursors = new AtomicIntegerArray(threads * STRIDE);
    helpers = new Thread[threads - 1];
    for (int i = 0; i < helpers.length; i++) {
      int thread = i + 1;
      helpers[i] =
          Thread.ofPlatform().daemon().name("descent-" + thread).unstarted(() -> serve(thread));
    }
  }

  public int threads() {
    return helpers.length + 1;
  }

  /** Runs tasks 0 to {@code tasks - 1} in any order, and returns when all have ended. */
  public void run(int tasks, Job job) {
    if (tasks <= 1 || helpers.length == 0) {
      runAlone(tasks, job);
    } else {
      share(tasks, job);
    }
  }

  /**
   * Returns the task at the same distance from the other end of one thread's range. A pass in that
   * order starts each thread on the data that it touched last.
   */
  public int mirrored(int task, int tasks) {
    int owner = (int) (((task + 1L) * threads() - 1) / tasks);
    return firstTask(owner, tasks) + firstTask(owner + 1, tasks) - 1 - task;
  }

  /** Runs the tasks on the calling thread. */
  public static void runAlone(int tasks, Job job) {
    for (int task = 0; task < tasks; task++) {
      job.run(task, 0);
    }
  }

  @Override
  public void close() {
    closed = true;
    for (Thread helper : helpers) {
      LockSupport.unpark(helper);
    }
  }

  private synchronized void share(int tasks, Job job) {
    this.job = job;
    this.tasks = tasks;
    for (int thread = 0; thread < threads(); thread++) {
      cursors.set(thread * STRIDE, firstTask(thread, tasks));
    }
    activeHelpers.set(0);
    round.incrementAndGet();
    wake();
    work(0);
    activeHelpers.addAndGet(NO_ENTRY);
    for (int spins = 0; activeHelpers.get() != NO_ENTRY; spins++) {
      if (spins < 20_000) {
        Thread.onSpinWait();
      } else {
        LockSupport.parkNanos(SPIN_NANOS); // A helper was descheduled; free this core for it.
      }
    }
    this.job = null;
    Throwable thrown = failure.getAndSet(null);
    if (thrown instanceof Error e) {
      throw e;
    }
    if (thrown instanceof RuntimeException e) {
      throw e;
    }
  }

  private void wake() {
    boolean first = !started;
    started = true;
    for (Thread helper : helpers) {
      if (first) {
        helper.start();
      } else {
        LockSupport.unpark(helper);
      }
    }
  }

  private void serve(int thread) {
    int served = 0;
    long idleSince = System.nanoTime();
    while (!closed) {
      int current = round.get();
      if (current != served) {
        served = current;
        if (enter()) {
          work(thread);
          activeHelpers.decrementAndGet();
        }
        idleSince = System.nanoTime();
      } else if (System.nanoTime() - idleSince < SPIN_NANOS) {
        Thread.onSpinWait();
      } else {
        Thread.interrupted(); // With the flag set, park would return at once, for ever.
        LockSupport.park(this);
      }
    }
  }

  private boolean enter() {
    for (int inside = activeHelpers.get(); inside >= 0; inside = activeHelpers.get()) {
      if (activeHelpers.compareAndSet(inside, inside + 1)) {
        return true;
      }
    }
    return false;
  }

  private void work(int thread) {
    Job current = Objects.requireNonNull(job);
    try {
      for (int i = 0; i < threads(); i++) {
        int owner = (thread + i) % threads();
        int end = firstTask(owner + 1, tasks);
        int cursor = owner * STRIDE;
        for (int task = cursors.getAndIncrement(cursor);
            task < end;
            task = cursors.getAndIncrement(cursor)) {
          current.run(task, thread);
        }
      }
    } catch (RuntimeException | Error e) {
      failure.compareAndSet(null, e);
    }
  }

  private int firstTask(int thread, int tasks) {
    return (int) ((long) tasks * thread / threads());
  }
}
