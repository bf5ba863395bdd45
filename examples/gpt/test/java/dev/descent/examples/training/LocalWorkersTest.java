package dev.descent.examples.training;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;

import dev.descent.distributed.Worker;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class LocalWorkersTest {
  /** Ends at once if its rank is the argument, and otherwise joins and hangs. */
  static final class Child {
    public static void main(String[] args) throws InterruptedException {
      if (System.getenv("RANK").equals(args[0])) {
        System.exit(7);
      }
      try (Worker _ = Worker.fromEnvironment().join()) {
        Thread.sleep(Long.MAX_VALUE);
      }
    }
  }

  @Test
  void aWorkerThatEndsBeforeAllHaveJoinedFailsTheRunAndTheOthersAreKilled() {
    assertThatIOException()
        .isThrownBy(() -> new LocalWorkers(3, Child.class, "2").close())
        .withMessage("Worker 2 ended with status 7 before all had joined");
    assertThat(Thread.interrupted()).isFalse();
    assertThat(ProcessHandle.current().children())
        .allMatch(child -> !child.onExit().join().isAlive());
  }

  @Test
  void aWorkerThatHangsIsKilledAtTheEnd() throws Exception {
    ProcessHandle other;
    try (LocalWorkers _ = new LocalWorkers(2, Child.class, "none")) {
      other = ProcessHandle.current().children().findFirst().orElseThrow();
    }
    assertThat(other.onExit().join().isAlive()).isFalse();
  }
}
