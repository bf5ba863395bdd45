package dev.descent.internal.cpu.threads;

import java.util.Objects;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * A team of threads that share numbered tasks without allocating.
 *
 * <p>Each thread starts on its own stretch of the tasks, so that it meets the same data, still in
 * its cache, on the next run. It then takes what the others have left. The caller is one of the
 * team and never waits for a thread to wake, which can take longer than a small step.
 */
public final class Workers implements AutoCloseable {
  /** Work that is split into numbered tasks. */
  public interface Job {
    /** Runs one task on the thread numbered {@code worker}, where 0 is the caller. */
    void run(int task, int worker);
  }

  /** Long enough to bridge the passes of one step, short enough not to slow a backward pass. */
  private static final long SPIN_NANOS = 50_000;

  /** Ints between the cursors, to give each a cache line of its own. */
  private static final int STRIDE = 32;

  private static final int SHUT = Integer.MIN_VALUE;

  private final Thread[] helpers;
  private final AtomicIntegerArray cursors;

  /** The number of helpers inside the current run, plus {@link #SHUT} once none may enter. */
  private final AtomicInteger door = new AtomicInteger(SHUT);

  private final AtomicReference<@Nullable Throwable> failure = new AtomicReference<>();
  private final AtomicInteger round = new AtomicInteger();
  private volatile boolean closed;
  private boolean started;
  private @Nullable Job job;
  private int tasks;

  public Workers(int threads) {
    cursors = new AtomicIntegerArray(threads * STRIDE);
    helpers = new Thread[threads - 1];
    for (int i = 0; i < helpers.length; i++) {
      int worker = i + 1;
      helpers[i] =
          Thread.ofPlatform().daemon().name("descent-" + worker).unstarted(() -> serve(worker));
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
    for (int worker = 0; worker < threads(); worker++) {
      cursors.set(worker * STRIDE, firstTask(worker));
    }
    door.set(0);
    round.incrementAndGet();
    wake();
    work(0);
    door.addAndGet(SHUT);
    for (int spins = 0; door.get() != SHUT; spins++) {
      if (spins < 20_000) {
        Thread.onSpinWait();
      } else {
        LockSupport.parkNanos(SPIN_NANOS); // A helper lost its processor: offer it this one.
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

  private void serve(int worker) {
    int served = 0;
    long idleSince = System.nanoTime();
    while (!closed) {
      int current = round.get();
      if (current != served) {
        served = current;
        if (enter()) {
          work(worker);
          door.decrementAndGet();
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
    for (int inside = door.get(); inside >= 0; inside = door.get()) {
      if (door.compareAndSet(inside, inside + 1)) {
        return true;
      }
    }
    return false;
  }

  private void work(int worker) {
    Job current = Objects.requireNonNull(job);
    try {
      for (int i = 0; i < threads(); i++) {
        int owner = (worker + i) % threads();
        int end = firstTask(owner + 1);
        int cursor = owner * STRIDE;
        for (int task = cursors.getAndIncrement(cursor);
            task < end;
            task = cursors.getAndIncrement(cursor)) {
          current.run(task, worker);
        }
      }
    } catch (RuntimeException | Error e) {
      failure.compareAndSet(null, e);
    }
  }

  private int firstTask(int worker) {
    return (int) ((long) tasks * worker / threads());
  }
}
