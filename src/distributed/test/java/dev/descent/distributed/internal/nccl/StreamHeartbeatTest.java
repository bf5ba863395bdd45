package dev.descent.distributed.internal.nccl;

import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.Device;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.CudaGraph;
import dev.descent.internal.cuda.CudaStream;
import dev.descent.internal.cuda.NeedsCuda;
import dev.descent.internal.device.BackendDevice;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The stream's marks reach the host. It needs no NCCL, and so runs on any one GPU. */
@NeedsCuda
class StreamHeartbeatTest {
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aStreamIsStalledOnlyBetweenItsMarks(boolean inGraphs) throws InterruptedException {
    try (Device device = Device.cuda(0);
        CudaStream stream = ((CudaBackend) BackendDevice.backendOf(device)).newStream();
        StreamHeartbeat heartbeat =
            new StreamHeartbeat((CudaBackend) BackendDevice.backendOf(device))) {
      Runnable start = () -> heartbeat.markStart(stream.handle());
      Runnable end = () -> heartbeat.markEnd(stream.handle());
      assertThat(heartbeat.stalledNanos()).isZero();
      run(start, stream, inGraphs);
      Thread.sleep(1);
      assertThat(heartbeat.stalledNanos()).isPositive();

      // It is busy at both looks, but has finished something between them.
      run(end, stream, inGraphs);
      run(start, stream, inGraphs);
      assertThat(heartbeat.stalledNanos()).isZero();
      Thread.sleep(1);
      assertThat(heartbeat.stalledNanos()).isPositive();

      run(end, stream, inGraphs);
      assertThat(heartbeat.stalledNanos()).isZero();
      Thread.sleep(1);
      assertThat(heartbeat.stalledNanos()).isZero();
    }
  }

  private static void run(Runnable mark, CudaStream stream, boolean inGraph) {
    if (inGraph) {
      try (CudaGraph graph = CudaGraph.capture(stream, mark)) {
        graph.replay(stream.handle());
      }
    } else {
      mark.run();
    }
    stream.synchronize();
  }
}
