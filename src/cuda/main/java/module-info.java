/** The CUDA back end. It has no API: core finds it as a service. */
// The module that sees it is built later, and JCuda's jars have no module names of their own.
@SuppressWarnings({"module", "requires-automatic"})
module dev.descent.cuda {
  requires dev.descent;
  requires jcublas;
  requires jcuda;

  exports dev.descent.internal.cuda to
      dev.descent.distributed;

  provides dev.descent.internal.backend.CudaProvider with
      dev.descent.internal.cuda.provider.JCudaProvider;
}
