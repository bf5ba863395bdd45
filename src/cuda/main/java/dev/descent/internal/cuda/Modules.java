package dev.descent.internal.cuda;

import static jcuda.driver.CUresult.CUDA_ERROR_NO_BINARY_FOR_GPU;
import static jcuda.driver.CUresult.CUDA_ERROR_UNSUPPORTED_PTX_VERSION;

import dev.descent.DeviceException;
import java.util.HashMap;
import java.util.Map;
import jcuda.driver.CUfunction;
import jcuda.driver.CUmodule;
import jcuda.driver.JCudaDriver;

/** The compiled kernel files, each loaded when it is first needed. */
final class Modules {
  private final Context context;
  private final String device;
  private final Map<String, CUmodule> loaded = new HashMap<>();

  Modules(Context context, String device) {
    this.context = context;
    this.device = device;
  }

  synchronized CudaKernel kernel(Class<?> owner, String moduleName, String functionName) {
    CUmodule module =
        loaded.computeIfAbsent(
            owner.getPackageName() + "/" + moduleName, _ -> load(owner, moduleName));
    CUfunction function = new CUfunction();
    String name = functionName + " of " + moduleName + ".cu";
    check(
        "Finding " + name,
        context.result(() -> JCudaDriver.cuModuleGetFunction(function, module, functionName)));
    return new CudaKernel(context, function, name);
  }

  private CUmodule load(Class<?> owner, String name) {
    byte[] image =
        Natives.resource(owner, name + ".fatbin")
            .orElseThrow(() -> new DeviceException("The jar has no kernels from " + name + ".cu"));
    CUmodule module = new CUmodule();
    check(
        "Loading " + name + ".cu",
        context.result(() -> JCudaDriver.cuModuleLoadData(module, image)));
    return module;
  }

  /** The driver may load lazily, and then these errors come only with the first function. */
  private void check(String what, int result) {
    switch (result) {
      case CUDA_ERROR_UNSUPPORTED_PTX_VERSION -> throw Driver.tooOld();
      case CUDA_ERROR_NO_BINARY_FOR_GPU ->
          throw new DeviceException(
              "The kernels cannot run on "
                  + device
                  + ": they need compute capability 7.5 or later");
      default -> Driver.check(what, result);
    }
  }
}
