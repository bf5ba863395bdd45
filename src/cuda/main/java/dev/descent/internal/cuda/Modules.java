package dev.descent.internal.cuda;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static jcuda.driver.CUresult.CUDA_ERROR_NO_BINARY_FOR_GPU;
import static jcuda.driver.CUresult.CUDA_ERROR_UNSUPPORTED_PTX_VERSION;

import dev.descent.DeviceException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import jcuda.driver.CUfunction;
import jcuda.driver.CUmodule;
import jcuda.driver.JCudaDriver;

/** The compiled kernel files, each loaded when it is first needed. */
final class Modules {
  private final Context context;
  private final String device;
  private final Map<List<Object>, CUmodule> loaded = new HashMap<>();

  Modules(Context context, String device) {
    this.context = context;
    this.device = device;
  }

  CudaKernel kernel(Class<?> owner, String moduleName, String functionName) {
    List<Object> key = List.of(owner.getPackageName(), moduleName);
    return kernel(key, moduleName, functionName, () -> image(owner, moduleName, ".fatbin"));
  }

  /** Implements {@link CudaBackend#generatedKernel}. The driver reads PTX up to a zero byte. */
  CudaKernel generated(
      String moduleName, String functionName, Object variant, UnaryOperator<String> edit) {
    Supplier<byte[]> text =
        () ->
            (edit.apply(new String(image(Modules.class, moduleName, ".ptx"), US_ASCII)) + '\0')
                .getBytes(US_ASCII);
    return kernel(List.of(moduleName, functionName, variant), moduleName, functionName, text);
  }

  private synchronized CudaKernel kernel(
      List<Object> key, String moduleName, String functionName, Supplier<byte[]> image) {
    CUmodule module = loaded.computeIfAbsent(key, _ -> load(moduleName, image.get()));
    CUfunction function = new CUfunction();
    String name = functionName + " of " + moduleName + ".cu";
    check(
        "Finding " + name,
        context.result(() -> JCudaDriver.cuModuleGetFunction(function, module, functionName)));
    return new CudaKernel(context, function, name);
  }

  private static byte[] image(Class<?> owner, String name, String extension) {
    return Natives.resource(owner, name + extension)
        .orElseThrow(() -> new DeviceException("The jar has no kernels from " + name + ".cu"));
  }

  private CUmodule load(String name, byte[] image) {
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
