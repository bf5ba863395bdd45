package dev.descent.internal.cuda;

import java.util.function.IntSupplier;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdevice;
import jcuda.driver.JCudaDriver;

/** A device's primary context, which is current only for the length of each call. */
final class Context {
  // Made once, so that a launch allocates nothing.
  private final IntSupplier push;
  private final IntSupplier pop;

  Context(CUdevice device) {
    CUcontext handle = new CUcontext();
    Driver.call("Opening the device", () -> JCudaDriver.cuDevicePrimaryCtxRetain(handle, device));
    CUcontext unread = new CUcontext();
    this.push = () -> JCudaDriver.cuCtxPushCurrent(handle);
    this.pop = () -> JCudaDriver.cuCtxPopCurrent(unread);
  }

  /** Makes a driver call, and throws if it fails. */
  void call(String what, IntSupplier call) {
    Driver.check(what, result(call));
  }

  /**
   * Makes a native call and returns its code. The call must not block in Java: a context belongs to
   * a system thread, and a virtual thread that blocks may resume on another.
   */
  int result(IntSupplier call) {
    Driver.call("cuCtxPushCurrent", push);
    try {
      return Driver.result(call);
    } finally {
      // It fails only on a context with a sticky error, which the call itself reports better.
      var _ = Driver.result(pop);
    }
  }

  void synchronize() {
    call("Waiting for the device", JCudaDriver::cuCtxSynchronize);
  }
}
