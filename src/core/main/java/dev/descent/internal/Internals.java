package dev.descent.internal;

import dev.descent.Device;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.checkpoint.Checkpoints;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.optimizer.Bindings;
import dev.descent.internal.optimizer.FaultReport;
import dev.descent.internal.optimizer.FusedOptimizer;
import dev.descent.internal.optimizer.Overlaps;
import dev.descent.internal.optimizer.ParameterChecks;
import dev.descent.internal.optimizer.ParameterTable;
import dev.descent.internal.optimizer.Shards;
import java.util.List;

/**
 * How the solvers, the sharded optimizer and the command line reach the implementation of the API's
 * objects.
 */
public final class Internals {
  private Internals() {}

  /** Returns the back end of a device, or throws if it is closed. */
  public static Backend backend(Device device) {
    return ((BackendDevice) device).backend();
  }

  /** Returns the memory of a tensor, or throws if it is closed. */
  public static Span span(Tensor tensor) {
    return DeviceTensor.of(tensor).span();
  }

  /** Throws, naming both, if any two weights or gradients share memory. */
  public static void refuseOverlaps(List<Parameter> parameters) {
    new Overlaps(parameters, true).requireNone();
  }

  /** Checks a description as building it would, and allocates nothing. */
  public static Bindings bind(OptimizerSpec spec) {
    return ParameterChecks.check(spec);
  }

  /** Binds parameters other than the spec's own, and checks only their names and overlaps. */
  public static Bindings bind(OptimizerSpec spec, List<Parameter> parameters) {
    return ParameterChecks.bind(spec, parameters);
  }

  /** Checks a description, and returns the bytes that building it would allocate. */
  public static long stateBytes(OptimizerSpec spec, Shards shards) {
    return ParameterTable.plannedBytes(spec, shards);
  }

  public static FusedOptimizer build(OptimizerSpec spec, Shards shards) {
    return new FusedOptimizer(spec, shards);
  }

  /** Returns the sharded forms of save and load, for an optimizer that {@link #build} made. */
  public static Checkpoints checkpoints(Optimizer optimizer) {
    return (Checkpoints) optimizer;
  }

  /** Returns the exception whose {@link NonFiniteException#parameters} are these. */
  public static NonFiniteException nonFinite(List<String> parameters) {
    return FaultReport.nonFinite(parameters);
  }
}
