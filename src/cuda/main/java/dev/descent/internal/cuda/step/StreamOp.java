package dev.descent.internal.cuda.step;

import dev.descent.internal.cuda.CudaKernel;
import dev.descent.internal.cuda.Launch;
import dev.descent.internal.cuda.Struct;

/** Work that a step queues, with all its arguments worked out beforehand. */
interface StreamOp {
  void queue(long stream);

  static StreamOp of(CudaKernel kernel, Struct arguments, int blocks) {
    Launch launch = kernel.newLaunch(arguments);
    return stream -> launch.run(blocks, Tables.THREADS, stream);
  }
}
