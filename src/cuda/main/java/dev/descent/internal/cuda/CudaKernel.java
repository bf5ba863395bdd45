package dev.descent.internal.cuda;

import jcuda.driver.CUfunction;

/** A loaded kernel, which any thread may use. */
public final class CudaKernel {
  private final Context context;
  private final CUfunction function;
  private final String name;

  CudaKernel(Context context, CUfunction function, String name) {
    this.context = context;
    this.function = function;
    this.name = name;
  }

  /** Returns a reusable launch, whose arguments start as zeros. */
  public Launch newLaunch(StructType arguments) {
    return new Launch(context, function, name, arguments);
  }

  /** Returns a reusable launch, with a copy of some arguments. */
  public Launch newLaunch(Struct arguments) {
    Launch launch = newLaunch(arguments.type());
    launch.arguments().bytes().copyFrom(arguments.bytes());
    return launch;
  }
}
