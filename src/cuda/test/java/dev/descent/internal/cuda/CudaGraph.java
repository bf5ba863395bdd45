package dev.descent.internal.cuda;

import static jcuda.driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL;

import jcuda.driver.CUgraph;
import jcuda.driver.CUgraphExec;
import jcuda.driver.CUstream;
import jcuda.driver.JCudaDriver;

/** Work on device 0 that a test has captured, as a framework would. */
public final class CudaGraph implements AutoCloseable {
  private final Resource<CUgraphExec> executable;

  private CudaGraph(Context context, CUgraph graph) {
    this.executable =
        new Resource<>(
            context,
            new CUgraphExec(),
            handle -> JCudaDriver.cuGraphInstantiate(handle, graph, 0),
            JCudaDriver::cuGraphExecDestroy);
  }

  /** Records what {@code work} queues on a stream, without running it. */
  public static CudaGraph capture(CudaStream stream, Runnable work) {
    Context context = Gpu.open(0).context();
    CUstream handle = Handles.stream(stream.handle());
    context.call(
        "Beginning a capture",
        () -> JCudaDriver.cuStreamBeginCapture(handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    try {
      work.run();
    } catch (RuntimeException | Error failure) {
      try {
        endCapture(context, handle).close();
      } catch (RuntimeException consequence) {
        failure.addSuppressed(consequence);
      }
      throw failure;
    }
    try (Resource<CUgraph> graph = endCapture(context, handle)) {
      return new CudaGraph(context, graph.get());
    }
  }

  /** Queues the work on a stream, with the arguments that it had at the capture. Does not wait. */
  public void replay(long stream) {
    executable.call("Replaying a graph", e -> JCudaDriver.cuGraphLaunch(e, Handles.stream(stream)));
  }

  @Override
  public void close() {
    executable.close();
  }

  private static Resource<CUgraph> endCapture(Context context, CUstream stream) {
    return new Resource<>(
        context,
        new CUgraph(),
        graph -> JCudaDriver.cuStreamEndCapture(stream, graph),
        JCudaDriver::cuGraphDestroy);
  }
}
