package dev.descent.internal.cuda.provider;

import dev.descent.DType;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.backend.CudaProvider;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.solve.CudaSpace;
import dev.descent.internal.cuda.step.CudaEngine;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Engine;
import dev.descent.internal.plan.Plan;
import dev.descent.internal.plan.ScratchDemand;
import dev.descent.internal.solve.Allocator;
import dev.descent.internal.solve.Space;
import java.util.List;

/** The service through which core opens CUDA devices. */
public final class JCudaProvider implements CudaProvider {
  @Override
  public Backend open(int ordinal) {
    return new CudaBackend(ordinal) {
      @Override
      public Space<Span> solverSpace(DType type, long size, Allocator<Span> allocator) {
        return new CudaSpace(this, type, size, allocator);
      }

      @Override
      public long scratchBytes(List<ScratchDemand> parameters) {
        return CudaEngine.scratchBytes(parameters);
      }

      @Override
      public Engine engine(Plan plan) {
        return CudaEngine.of(this, plan);
      }
    };
  }

  @Override
  public int deviceCount() {
    return CudaBackend.deviceCount();
  }
}
