package dev.descent.internal.cuda;

import jcuda.driver.CUevent;
import jcuda.driver.JCudaDriver;

/** A point in a stream, to wait for or to time. */
public final class CudaEvent implements AutoCloseable {
  private final Resource<CUevent> event;

  CudaEvent(Context context) {
    this.event =
        new Resource<>(
            context,
            new CUevent(),
            handle -> JCudaDriver.cuEventCreate(handle, 0),
            JCudaDriver::cuEventDestroy);
  }

  /** Moves the event to the present end of a stream. */
  public void mark(long stream) {
    event.call("Recording an event", e -> JCudaDriver.cuEventRecord(e, Handles.stream(stream)));
  }

  /** Makes later work on a stream wait for this event. The host does not wait. */
  public void blockStream(long stream) {
    event.call(
        "cuStreamWaitEvent", e -> JCudaDriver.cuStreamWaitEvent(Handles.stream(stream), e, 0));
  }

  /** Waits until the stream has reached the event. */
  public void synchronize() {
    event.call("Waiting for an event", JCudaDriver::cuEventSynchronize);
  }

  /** Waits for this event, and returns the device's time from {@code start} to it. */
  public float millisSince(CudaEvent start) {
    synchronize();
    float[] millis = {0};
    event.call("Timing events", e -> JCudaDriver.cuEventElapsedTime(millis, start.handle(), e));
    return millis[0];
  }

  @Override
  public void close() {
    event.close();
  }

  CUevent handle() {
    return event.get();
  }
}
