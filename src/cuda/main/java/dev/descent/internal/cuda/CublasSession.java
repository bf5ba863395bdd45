package dev.descent.internal.cuda;

import static jcuda.jcublas.cublasMath.CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
import static jcuda.jcublas.cublasStatus.CUBLAS_STATUS_ALLOC_FAILED;
import static jcuda.jcublas.cublasStatus.CUBLAS_STATUS_SUCCESS;

import dev.descent.DeviceException;
import dev.descent.OutOfDeviceMemoryException;
import java.lang.foreign.MemorySegment;
import jcuda.jcublas.cublasHandle;
import jcuda.jcublas.cublasStatus;
import jcuda.runtime.cudaStream_t;

/** A cuBLAS handle, which one thread at a time uses, each with its own stream. */
final class CublasSession {
  private final Context context;
  private final CublasLibrary library = CublasLibrary.load();
  private final cublasHandle handle = new cublasHandle();
  private final cudaStream_t current = new cudaStream_t();
  private boolean closed;

  CublasSession(Context context) {
    this.context = context;
    invoke("cublasCreate");
    // Otherwise cuBLAS may add the partial sums of a fp16 product in fp16.
    invoke("cublasSetMathMode", CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  }

  synchronized void call(
      String routine, long stream, MemorySegment workspace, Object... arguments) {
    if (closed) {
      throw new IllegalStateException("The device of this cuBLAS handle is closed");
    }
    Handles.set(current, stream);
    invoke("cublasSetStream", current);
    // Setting the stream has put cuBLAS back on its own workspace.
    if (workspace.byteSize() > 0) {
      invoke("cublasSetWorkspace", Handles.pointer(workspace.address()), workspace.byteSize());
    }
    invoke(routine, arguments);
  }

  synchronized void close() {
    if (!closed) {
      closed = true;
      invoke("cublasDestroy");
    }
  }

  private void invoke(String routine, Object... arguments) {
    Object[] all = new Object[1 + arguments.length];
    all[0] = handle;
    System.arraycopy(arguments, 0, all, 1, arguments.length);
    int status = context.result(() -> library.call(routine, all));
    if (status != CUBLAS_STATUS_SUCCESS) {
      String message = routine + " failed in cuBLAS: " + cublasStatus.stringFor(status);
      throw status == CUBLAS_STATUS_ALLOC_FAILED
          ? new OutOfDeviceMemoryException(message)
          : new DeviceException(message);
    }
  }
}
