/** The API, the CPU back end, the solvers and checkpoints. */
// The modules that see the engine are built later, and EJML's jars have no module names of their
// own.
@SuppressWarnings({"module", "requires-automatic"})
module dev.descent {
  requires ejml.core;
  requires ejml.ddense;
  requires jdk.incubator.vector;
  requires jdk.management;
  requires static transitive org.jspecify;
  requires tools.jackson.core;

  exports dev.descent;
  exports dev.descent.adapter;
  exports dev.descent.solve;
  exports dev.descent.internal.backend to
      dev.descent.cuda,
      dev.descent.distributed;
  exports dev.descent.internal.checkpoint to
      dev.descent.distributed;
  exports dev.descent.internal.cpu to
      dev.descent.distributed;
  exports dev.descent.internal.cpu.threads to
      dev.descent.distributed;
  exports dev.descent.internal.custom to
      dev.descent.cuda;
  exports dev.descent.internal.device to
      dev.descent.distributed;
  exports dev.descent.internal.memory to
      dev.descent.cuda,
      dev.descent.distributed;
  exports dev.descent.internal.optimizer to
      dev.descent.distributed;
  exports dev.descent.internal.plan to
      dev.descent.cuda,
      dev.descent.distributed;
  exports dev.descent.internal.rules to
      dev.descent.cuda,
      dev.descent.distributed;
  exports dev.descent.internal.settings to
      dev.descent.distributed;
  exports dev.descent.internal.solve to
      dev.descent.cuda;

  uses dev.descent.internal.backend.CudaProvider;
}
