package dev.descent.distributed;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.Device;
import dev.descent.distributed.internal.rendezvous.RendezvousConfig;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** How workers meet, and how they part. */
class WorkerTest {
  private static final Duration SHORT = Duration.ofSeconds(1);

  private final InetSocketAddress address = WorkerProcesses.freeAddress();

  /** Loading the classes may take longer than a short time-out. */
  @BeforeAll
  static void warmUp() {
    WorkerThreads.run(2, worker -> worker.sum(1));
  }

  private Worker.Builder builder(int rank, int workers) {
    return Worker.builder(rank, workers).meetAt(address).timeout(WorkerThreads.PATIENT);
  }

  /** Returns worker 0 or 1 of two, with further variables as names and values. */
  private static Worker.Builder fromVariables(int rank, int gpus, Object... more) {
    Map<String, String> variables = new HashMap<>(Map.of("RANK", "" + rank, "WORLD_SIZE", "2"));
    for (int i = 0; i < more.length; i += 2) {
      variables.put((String) more[i], more[i + 1].toString());
    }
    return new Environment(variables, () -> gpus).builder();
  }

  private static double count(Worker joined) {
    try (joined) {
      return joined.sum(1);
    }
  }

  @Test
  void processesStartFromTheEnvironmentAndShareTheProcessors() {
    WorkerProcesses.requireSuccess(
        WorkerProcesses.each(
            3,
            rank -> {
              try (Worker worker = Worker.fromEnvironment().join();
                  Device device = worker.openDevice()) {
                assertThat(worker.rank()).isEqualTo(rank);
                assertThat(worker.sum(rank + 1)).isEqualTo(6);
                int threads = Math.max(1, Runtime.getRuntime().availableProcessors() / 3);
                assertThat(device.toString()).startsWith("cpu (" + threads + " thread");
              }
            }));
  }

  @Test
  void workersMeetAgainInTorchrunsStoreWhateverTheirRestartCounts() throws IOException {
    try (TorchStoreMock store = new TorchStoreMock()) {
      WorkerThreads.each(
          2,
          rank -> {
            for (int attempt = 0; attempt < 3; attempt++) {
              Worker.Builder builder =
                  fromVariables(
                      rank,
                      0,
                      "MASTER_PORT",
                      store.port(),
                      "TORCHELASTIC_USE_AGENT_STORE",
                      "True",
                      "TORCHELASTIC_RESTART_COUNT",
                      rank * attempt);
              assertThat(count(builder.join())).isEqualTo(2);
            }
            return null;
          });
    }
  }

  @ParameterizedTest
  @CsvSource({"3, 8, 3", "3, 1, 0", "3, 0, -1"})
  void theLocalRankChoosesAmongTheVisibleGpus(int localRank, int visible, int expected) {
    try (Worker worker =
        fromVariables(0, visible, "WORLD_SIZE", 1, "LOCAL_RANK", localRank).join()) {
      assertThat(worker.gpu().orElse(-1)).isEqualTo(expected);
    }
  }

  @ParameterizedTest
  @CsvSource({
    "RANK, '', RANK is not set",
    "RANK, two, RANK is 'two'",
    "RANK, 2, The rank is 2; it must be from 0 to 1",
    "WORLD_SIZE, 0, The world size is 0",
    "MASTER_PORT, 70000, MASTER_PORT is 70000",
    "MASTER_ADDR, 0.0.0.0, every interface",
    "LOCAL_RANK, -1, LOCAL_RANK is -1"
  })
  void aBadVariableIsNamed(String name, String value, String message) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> fromVariables(0, 0, name, value))
        .withMessageContaining(message);
  }

  @Test
  void onlyLoopbackListensAndOnlyUntilAllHaveMet() {
    int port = address.getPort();
    WorkerProcesses.requireSuccess(
        WorkerProcesses.each(
            2,
            rank -> {
              try (Worker _ =
                  fromVariables(rank, 0, "MASTER_PORT", port)
                      .join(
                          master -> {
                            assertListening(rank == 0 ? 1 : 0);
                            return master;
                          })) {
                assertListening(0);
              }
            }));
  }

  private static void assertListening(int sockets) {
    assertThat(Listeners.of(ProcessHandle.current()))
        .hasSize(sockets)
        .allMatch(InetAddress::isLoopbackAddress);
  }

  @Test
  void straysAndWrongWorkersAreDroppedAndTheJobGoesOn() throws Exception {
    CountDownLatch listening = new CountDownLatch(1);
    CompletableFuture<Double> first =
        CompletableFuture.supplyAsync(
            () ->
                count(
                    fromVariables(0, 0, "MASTER_PORT", address.getPort(), "DESCENT_SECRET", "right")
                        .join(
                            master -> {
                              listening.countDown();
                              return master;
                            })),
            Thread.ofPlatform().daemon()::start);
    listening.await();
    try (Socket _ = new Socket(address.getAddress(), address.getPort());
        Socket noisy = new Socket(address.getAddress(), address.getPort())) {
      noisy.getOutputStream().write(new byte[1000]);
      for (Worker.Builder wrong : List.of(builder(1, 2), builder(1, 2).secret("wrong"))) {
        assertThatThrownBy(wrong::join)
            .isInstanceOf(WorkerException.class)
            .hasMessageContaining("has another secret");
      }
      assertThatThrownBy(builder(1, 3).secret("right")::join)
          .hasMessageContaining("The world size is 3 for worker 1, but 2 for worker 0");
      assertThat(count(builder(1, 2).secret("right").join())).isEqualTo(2);
      assertThat(first.join()).isEqualTo(2);
    }
  }

  @Test
  void theSecondWorkerOfARankIsRefused() {
    CountDownLatch refused = new CountDownLatch(1);
    int[] ranks = {0, 1, 1, 2};
    List<String> outcomes =
        WorkerThreads.each(
            ranks.length,
            i -> {
              if (ranks[i] == 2) {
                refused.await();
              }
              try {
                return "of " + count(builder(ranks[i], 3).join());
              } catch (WorkerException e) {
                refused.countDown();
                return e.getMessage();
              }
            });
    assertThat(outcomes)
        .filteredOn(outcome -> !outcome.equals("of 3.0"))
        .singleElement()
        .asString()
        .contains("Two workers have rank 1");
  }

  @Test
  void aPortThatASilentProgramHoldsFailsEachWorkerInTime() throws Exception {
    try (ServerSocket taken = new ServerSocket(0, 50, InetAddress.getLoopbackAddress())) {
      int port = taken.getLocalPort();
      assertThatThrownBy(fromVariables(0, 0, "MASTER_PORT", port)::join)
          .isInstanceOf(WorkerException.class)
          .hasMessageContaining("cannot listen at 127.0.0.1 port " + port);
      for (String store : List.of("True", "False")) {
        Worker.Builder second =
            fromVariables(1, 0, "MASTER_PORT", port, "TORCHELASTIC_USE_AGENT_STORE", store);
        assertThatThrownBy(second.timeout(Duration.ofMillis(300))::join)
            .isInstanceOf(WorkerException.class)
            .hasMessageContaining("within 0.3 s: it accepted the connection, but did not answer");
      }
    }
  }

  @Test
  void aWorkerThatNeverComesIsNamedToAll() {
    WorkerThreads.each(
        2,
        rank ->
            assertThatThrownBy(
                    builder(rank, 3).timeout(rank == 0 ? SHORT : WorkerThreads.PATIENT)::join)
                .isInstanceOf(WorkerException.class)
                .hasMessageMatching("Workers \\[2] did not come to .* within 1 s"));
  }

  @Test
  void aWorkerGivesUpWhenWorkerZeroNeverComes() {
    assertThatThrownBy(builder(1, 2).timeout(Duration.ofMillis(100))::join)
        .hasMessageMatching("Workers \\[0] did not come to .* within 0.1 s: .*");
  }

  @Test
  void aWorkerThatHangsFailsTheOthersWithinTheTimeOut() {
    CountDownLatch gaveUp = new CountDownLatch(1);
    WorkerThreads.each(
        2,
        rank -> {
          try (Worker worker = builder(rank, 2).timeout(SHORT).join()) {
            if (rank == 1) {
              gaveUp.await();
              return assertThatThrownBy(() -> worker.sum(worker.sum(1)))
                  .hasMessageContaining("has lost worker 0");
            }
            assertThatThrownBy(() -> worker.sum(1))
                .isInstanceOf(WorkerException.class)
                .hasMessageContaining("Worker 1 has not answered worker 0 for 1 s");
            return assertThatThrownBy(() -> worker.sum(1))
                .hasMessageContainingAll("no longer connected", "Worker 1 has not answered");
          } finally {
            gaveUp.countDown();
          }
        });
  }

  /** Only the choice is tested here, since no test may listen beyond loopback. */
  @ParameterizedTest
  @CsvSource({
    "node0, false, true",
    "node0, true, false",
    "localhost, false, false",
    ", false, false"
  })
  void aHostNameThatMeansLoopbackHereNeedsEveryInterface(
      String name, boolean oneHost, boolean expected) throws IOException {
    InetAddress host = InetAddress.getByAddress(name, new byte[] {127, 0, 1, 1});
    assertThat(
            new RendezvousConfig(new InetSocketAddress(host, 1), "", false, oneHost)
                .needsEveryInterface())
        .isEqualTo(expected);
  }
}
