package dev.descent.distributed.internal.nccl;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.distributed.internal.nccl.Nccl.Function;
import dev.descent.distributed.internal.transport.RankInfo;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.NeedsCuda;
import dev.descent.internal.device.BackendDevice;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The emulator's NCCL ends a process that does what NCCL's documentation forbids. */
@NeedsCuda(emulator = true)
class StandInTest {
  enum Misuse {
    ABORT_UNDER_A_GROUP,
    CALL_WITHOUT_POLLING,
    CALL_AFTER_ABORT,
    OVERLAP,
    EXIT_IN_A_CALL,
    DIFFERENT_COUNTS,
    DIFFERENT_ORDERS
  }

  @ParameterizedTest
  @CsvSource({
    "ABORT_UNDER_A_GROUP, two threads in one communicator",
    "CALL_WITHOUT_POLLING, a call while the last is in progress",
    "CALL_AFTER_ABORT, using a communicator that was destroyed or aborted",
    "OVERLAP, buffers to overlap",
    "EXIT_IN_A_CALL, a process to exit",
    "DIFFERENT_COUNTS, ranks to differ",
    "DIFFERENT_ORDERS, ranks to use two communicators in different orders"
  })
  void aMisuseEndsTheProcess(Misuse misuse, String message) throws Exception {
    Process process =
        new ProcessBuilder(
                System.getProperty("java.home") + "/bin/java",
                "--add-modules=jdk.incubator.vector",
                "--enable-native-access=ALL-UNNAMED",
                "-XX:TieredStopAtLevel=1",
                "--class-path=" + System.getProperty("java.class.path"),
                Offender.class.getName(),
                misuse.name())
            .redirectErrorStream(true)
            .start();
    String output = new String(process.getInputStream().readAllBytes(), UTF_8);
    assertThat(output).contains("NCCL forbids " + message);
    assertThat(process.waitFor()).isEqualTo(70);
  }

  /** Holds both ranks of a communicator, or one alone. */
  static final class Offender {
    private final Device device = Device.cuda(0);
    private final Nccl nccl =
        new Nccl((CudaBackend) BackendDevice.backendOf(device), IllegalStateException::new);
    private final long at = device.allocate(DType.F64, 4).address();

    void main(String[] arguments) {
      Misuse misuse = Misuse.valueOf(arguments[0]);
      byte[] id = nccl.uniqueId();
      int ranks = misuse == Misuse.EXIT_IN_A_CALL || misuse == Misuse.DIFFERENT_ORDERS ? 2 : 1;
      long[] handles = new long[ranks];
      for (int rank = 0; rank < ranks; rank++) {
        handles[rank] = nccl.initRank(id, new RankInfo(rank, ranks, Duration.ZERO));
      }
      long handle = handles[0];
      NcclCallsTest.complete(nccl, handle);
      switch (misuse) {
        case ABORT_UNDER_A_GROUP ->
            nccl.grouped(
                () -> {
                  transfer(Function.SEND, 8, handle, 0);
                  CompletableFuture.runAsync(() -> nccl.abort(handle)).join();
                });
        case CALL_WITHOUT_POLLING -> {
          allReduce(at, handle);
          allReduce(at, handle);
        }
        case CALL_AFTER_ABORT -> {
          nccl.abort(handle);
          allReduce(at, handle);
        }
        case OVERLAP -> allReduce(at + 8, handle);
        case EXIT_IN_A_CALL -> {
          nccl.call(Function.FINALIZE, handle);
          NcclCallsTest.complete(nccl, handle);
          Thread.ofPlatform().daemon().start(() -> nccl.call(Function.DESTROY, handle));
          // The other rank's call fails once that thread is inside, where it then stays.
          NcclCallsTest.complete(nccl, handles[1]);
          allReduce(at, handles[1]);
          while (!hasLostItsPeer(handles[1])) {
            LockSupport.parkNanos(1_000_000);
          }
        }
        case DIFFERENT_COUNTS -> {
          nccl.grouped(
              () -> {
                transfer(Function.SEND, 8, handle, 0);
                transfer(Function.RECEIVE, 4, handle, 0);
              });
          NcclCallsTest.complete(nccl, handle);
          device.synchronize();
        }
        case DIFFERENT_ORDERS -> {
          long other = nccl.initRank(nccl.uniqueId(), new RankInfo(0, 1, Duration.ZERO));
          NcclCallsTest.complete(nccl, other);
          NcclCallsTest.complete(nccl, handles[1]);
          for (int message = 0; message < 2; message++) {
            nccl.grouped(() -> transfer(Function.SEND, 8, handles[1], 0));
            allReduce(at, other); // It comes before the receive, but not before the send.
            NcclCallsTest.complete(nccl, other);
            nccl.grouped(() -> transfer(Function.RECEIVE, 8, handle, 1));
            NcclCallsTest.complete(nccl, handles[1]);
            NcclCallsTest.complete(nccl, handle);
          }
          device.synchronize();
        }
      }
    }

    private boolean hasLostItsPeer(long handle) {
      try {
        return !nccl.isInProgress(handle);
      } catch (IllegalStateException remoteError) {
        return true;
      }
    }

    private void allReduce(long target, long handle) {
      nccl.call(Function.ALL_REDUCE, at, target, 2L, Nccl.FLOAT64, Nccl.SUM, handle, 0L);
    }

    private void transfer(Function direction, long bytes, long handle, int peer) {
      nccl.call(direction, at, bytes, Nccl.UINT8, peer, handle, 0L);
    }
  }
}
