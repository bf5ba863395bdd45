package dev.descent.internal.cuda;

import static jcuda.driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE;

import dev.descent.internal.backend.Backend;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Slot;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.function.IntSupplier;
import java.util.function.UnaryOperator;
import jcuda.driver.JCudaDriver;
import org.jspecify.annotations.Nullable;

/**
 * One CUDA device, on its primary context. A {@code stream} is a raw {@code CUstream}, and 0 is the
 * legacy default stream. Every call leaves the calling thread's current context as it was.
 */
public abstract class CudaBackend implements Backend {
  private final Gpu gpu;
  private @Nullable Cublas cublas;
  private boolean closed;

  protected CudaBackend(int ordinal) {
    gpu = Gpu.open(ordinal);
  }

  /**
   * Returns the number of CUDA devices.
   *
   * @throws dev.descent.DeviceException if there is no suitable driver, or the jar is CPU-only
   */
  public static int deviceCount() {
    return Driver.start();
  }

  @Override
  public String description() {
    return gpu.description();
  }

  @Override
  public boolean isHost() {
    return false;
  }

  @Override
  public MemorySegment allocate(long bytes, Arena arena) {
    return gpu.memory().allocate(bytes, arena);
  }

  @Override
  public MemorySegment allocateOnHost(long bytes, Arena arena) {
    long address = bytes == 0 ? 0 : allocatePinned(bytes, arena).deviceAddress();
    return MemorySegment.ofAddress(address).reinterpret(bytes, arena, null);
  }

  @Override
  public MemorySegment adopt(MemorySegment memory, long bytes) {
    return new ForeignMemory(gpu.context(), gpu.memory().ordinal()).adopt(memory, bytes);
  }

  @Override
  public void upload(MemorySegment host, MemorySegment device) {
    gpu.transfers().upload(host, device);
  }

  @Override
  public void download(MemorySegment device, MemorySegment host) {
    gpu.transfers().download(device, host);
  }

  @Override
  public void copy(Span source, Span target, long stream) {
    gpu.copies().copy(source, target, stream);
  }

  @Override
  public void addToMaster(float factor, Span source, Slot slot, long stream) {
    gpu.copies().addToMaster(factor, source, slot, stream);
  }

  @Override
  public void clear(Span target, long stream) {
    fill(target.address(), (byte) 0, target.memory().byteSize(), stream);
  }

  @Override
  public void synchronize() {
    gpu.context().synchronize();
  }

  /** Waits for one stream's work alone. */
  public void synchronize(long stream) {
    gpu.context()
        .call(
            "Waiting for a stream", () -> JCudaDriver.cuStreamSynchronize(Handles.stream(stream)));
  }

  /** Returns a function of {@code kernels/MODULE.cu}. The first use loads the module. */
  public CudaKernel kernel(String module, String function) {
    return kernel(CudaBackend.class, module, function);
  }

  /** Returns a function of another jar, which has {@code native/MODULE.fatbin} beside a class. */
  public CudaKernel kernel(Class<?> owner, String module, String function) {
    return gpu.modules().kernel(owner, module, function);
  }

  /**
   * Returns a function that the driver compiles, on its first use, from an edited form of the PTX
   * of {@code kernels/MODULE.cu}.
   *
   * @param variant tells one edit from another
   */
  public CudaKernel generatedKernel(
      String module, String function, Object variant, UnaryOperator<String> edit) {
    return gpu.modules().generated(module, function, variant, edit);
  }

  /** Returns zero-filled pinned host memory, which is freed when {@code arena} closes. */
  public PinnedBuffer allocatePinned(long bytes, Arena arena) {
    return gpu.memory().allocatePinned(bytes, arena);
  }

  /** Sets bytes of device memory, in stream order and without waiting. */
  public void fill(long address, byte value, long bytes, long stream) {
    gpu.memory().fill(address, value, bytes, stream);
  }

  /** Returns whether work queued on a stream now goes into a graph instead of running. */
  public boolean isCapturing(long stream) {
    if (stream == 0) {
      return false; // It cannot be captured, and asking is an error while a blocking stream is.
    }
    int[] status = {0};
    gpu.context()
        .call(
            "cuStreamIsCapturing",
            () -> JCudaDriver.cuStreamIsCapturing(Handles.stream(stream), status));
    return status[0] != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  /** Calls another CUDA library with this device's context current, and returns the call's code. */
  public int callInContext(IntSupplier call) {
    return gpu.context().result(call);
  }

  public int multiprocessors() {
    return gpu.multiprocessors();
  }

  public MemoryInfo memoryInfo() {
    return gpu.memory().info();
  }

  /** Creates a stream, which the caller closes. */
  public CudaStream newStream() {
    return new CudaStream(gpu.context());
  }

  /** Creates an event, which the caller closes. */
  public CudaEvent newEvent() {
    return new CudaEvent(gpu.context());
  }

  /** Returns this device's cuBLAS. The first call loads it, and must not be part of a capture. */
  public synchronized Cublas cublas() {
    if (closed) {
      throw new IllegalStateException("The device " + description() + " is closed");
    }
    if (cublas == null) {

      cublas = new Cublas(new CublasSession(gpu.context()), MemorySegment.NULL);
    }
    return cublas;
  }

  @Override
  public synchronized void close() {
    closed = true;
    try {
      gpu.memory().freeDue();
    } finally {
      if (cublas != null) {
        cublas.close();
      }
    }
  }
}
