package dev.descent.internal.cuda;

import dev.descent.internal.backend.Backend;
import dev.descent.internal.backend.CudaProvider;

/** The service through which core opens CUDA devices. */
public final class JCudaProvider implements CudaProvider {
  @Override
  public Backend open(int ordinal) {
    return new CudaBackend(Card.open(ordinal));
  }

  @Override
  public int deviceCount() {
    return Driver.start();
  }
}
