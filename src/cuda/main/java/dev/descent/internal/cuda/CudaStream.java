package dev.descent.internal.cuda;

import static jcuda.driver.CUstream_flags.CU_STREAM_NON_BLOCKING;

import jcuda.driver.CUstream;
import jcuda.driver.JCudaDriver;

/** A non-blocking stream: like a framework's, it does not wait for the default stream. */
public final class CudaStream implements AutoCloseable {
  private final Resource<CUstream> stream;

  CudaStream(Context context) {
    this.stream =
        new Resource<>(
            context,
            new CUstream(),
            handle -> JCudaDriver.cuStreamCreate(handle, CU_STREAM_NON_BLOCKING),
            JCudaDriver::cuStreamDestroy);
  }

  /** Returns the raw {@code CUstream}. */
  public long handle() {
    return Handles.get(stream.get());
  }

  /** Waits for this stream's work alone. */
  public void synchronize() {
    stream.call("Waiting for a stream", JCudaDriver::cuStreamSynchronize);
  }

  /** Makes later work on this stream wait for an event. The host does not wait. */
  public void waitFor(CudaEvent event) {
    stream.call("cuStreamWaitEvent", s -> JCudaDriver.cuStreamWaitEvent(s, event.handle(), 0));
  }

  @Override
  public void close() {
    stream.close();
  }
}
