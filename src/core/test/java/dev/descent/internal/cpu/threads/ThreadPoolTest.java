package dev.descent.internal.cpu.threads;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

class ThreadPoolTest {
  /** A thread whose flag stays set cannot park, and would spin until the device closes. */
  @Test
  @Timeout(60)
  @SuppressWarnings("ThreadPriorityCheck") // The yield only lets the helper take a task sooner.
  void anInterruptedThreadGoesBackToWaiting() throws InterruptedException {
    AtomicReference<Thread> helper = new AtomicReference<>();
    try (ThreadPool pool = new ThreadPool(2)) {
      while (helper.get() == null) {
        pool.run(
            2,
            (_, worker) -> {
              if (worker == 1) {
                helper.set(Thread.currentThread());
              }
              Thread.yield();
            });
      }
      helper.get().interrupt();
      while (helper.get().isInterrupted() || helper.get().getState() != Thread.State.WAITING) {
        Thread.sleep(1);
      }
      CountDownLatch done = new CountDownLatch(8);
      pool.run(8, (_, _) -> done.countDown());
      assertThat(done.getCount()).isZero();
    }
  }

  @Test
  void mirroringReversesEachThreadsRange() {
    try (ThreadPool pool = new ThreadPool(3)) {
      assertThat(IntStream.range(0, 8).map(task -> pool.mirrored(task, 8)))
          .containsExactly(1, 0, 4, 3, 2, 7, 6, 5);
      assertThat(IntStream.range(0, 2).map(task -> pool.mirrored(task, 2))).containsExactly(0, 1);
    }
  }
}
