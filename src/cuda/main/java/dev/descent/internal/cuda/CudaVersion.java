package dev.descent.internal.cuda;

/** A CUDA release. */
record CudaVersion(int major, int minor) {
  /** Decodes the driver's form, in which 12060 is 12.6. */
  static CudaVersion decode(int code) {
    return new CudaVersion(code / 1000, code % 1000 / 10);
  }

  /** Returns the release of the nvcc that compiled the kernels, or throws if the jar has none. */
  static CudaVersion ofKernels() {
    String[] parts = Build.property("version").split("\\.", -1);
    return new CudaVersion(Integer.parseInt(parts[0]), Integer.parseInt(parts[1]));
  }

  @Override
  public String toString() {
    return major + "." + minor;
  }
}
