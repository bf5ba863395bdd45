package dev.descent.distributed.internal.nccl;

import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.distributed.internal.nccl.Nccl.Function;
import dev.descent.distributed.internal.transport.RankInfo;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.CudaGraph;
import dev.descent.internal.cuda.CudaStream;
import dev.descent.internal.cuda.NeedsCuda;
import dev.descent.internal.device.BackendDevice;
import java.time.Duration;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Each NCCL function with one rank, for which every collective is a copy. */
@NeedsCuda
class NcclCallsTest {
  private final Device device = Device.cuda(0);
  private final CudaBackend cuda = (CudaBackend) BackendDevice.backendOf(device);
  private Nccl nccl;
  private long communicator;

  @BeforeEach
  void open() {
    Nccl.confineToLoopback();
    nccl = new Nccl(cuda, IllegalStateException::new);
    communicator = nccl.initRank(nccl.uniqueId(), new RankInfo(0, 1, Duration.ofMinutes(1)));
    complete(nccl, communicator);
  }

  static void complete(Nccl nccl, long communicator) {
    while (nccl.isInProgress(communicator)) {
      Thread.onSpinWait();
    }
  }

  @AfterEach
  void close() {
    device.close();
  }

  /** The bytes that arrive show that NCCL takes each type for as wide as it is. */
  @ParameterizedTest
  @CsvSource({
    "SEND, U8",
    "ALL_REDUCE, F64",
    "REDUCE_SCATTER, F32",
    "BROADCAST, U8",
    "ALL_GATHER, U8"
  })
  void aCollectiveRunsOnAStreamAndInAGraph(Function function, DType type) {
    Tensor source = device.allocate(DType.F32, 6);
    Tensor target = device.allocate(DType.F32, 6);
    long from = source.address();
    long to = target.address();
    long count = 4L * Float.BYTES / type.bytes();
    int code = type == DType.U8 ? Nccl.UINT8 : type == DType.F32 ? Nccl.FLOAT32 : Nccl.FLOAT64;
    try (CudaStream stream = cuda.newStream()) {
      Object[] arguments =
          function == Function.ALL_GATHER
              ? new Object[] {from, to, count, code, communicator, stream.handle()}
              : new Object[] {from, to, count, code, 0, communicator, stream.handle()};
      Runnable start =
          function != Function.SEND
              ? () -> nccl.call(function, arguments)
              : () ->
                  nccl.grouped(
                      () -> {
                        nccl.call(
                            Function.RECEIVE, to, count, code, 0, communicator, stream.handle());
                        nccl.call(function, from, count, code, 0, communicator, stream.handle());
                      });
      Runnable call =
          () -> {
            start.run();
            complete(nccl, communicator);
          };
      source.copyFrom(new float[] {1, 2, 3, 4, 5, 6});
      call.run();
      assertThat(target.toFloatArray()).containsExactly(1, 2, 3, 4, 0, 0);
      try (CudaGraph graph = CudaGraph.capture(stream, call)) {
        source.copyFrom(new float[] {6, 5, 4, 3, 2, 1});
        graph.replay(stream.handle());
        assertThat(target.toFloatArray()).containsExactly(6, 5, 4, 3, 0, 0);
      }
    }
    nccl.call(Function.FINALIZE, communicator);
    complete(nccl, communicator);
    nccl.call(Function.DESTROY, communicator);
  }

  @Test
  void theDeviceOutlivesAnAbort() {
    nccl.abort(communicator);
    assertThat(device.allocate(DType.F32, 2).toFloatArray()).containsExactly(0, 0);
  }
}
