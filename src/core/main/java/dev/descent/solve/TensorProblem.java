package dev.descent.solve;

import static java.util.Objects.requireNonNull;

import dev.descent.OutOfDeviceMemoryException;
import dev.descent.Tensor;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.solve.Problem;
import dev.descent.internal.solve.Space;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;

/** The user's functions of tensors, and the tensors that hold the solver's vectors for one run. */
final class TensorProblem implements Problem<Span>, AutoCloseable {
  // Each allocation is slow to free on either device, so small vectors share one.
  private static final long SLAB_VECTORS = 32;
  private static final long SLAB_ELEMENTS = 1 << 16;

  /** In elements: a cache line or more. */
  private static final long ALIGNMENT = 16;

  private final TensorObjective objective;
  private final Curvature curvature;
  private final Variables variables;
  private final IdentityHashMap<Span, Tensor> tensors = new IdentityHashMap<>();
  private final List<Tensor> slabs = new ArrayList<>();
  private final Space<Span> space;

  /** The elements of the last slab that have been handed out. */
  private long used;

  TensorProblem(TensorObjective objective, Curvature curvature, Variables variables) {
    if (curvature instanceof Curvature.ArrayMatrix || curvature instanceof Curvature.ArrayProduct) {
      throw new IllegalArgumentException(
          "This solver's second derivatives take arrays, but the objective takes tensors;"
              + " use Solver.tensorNewton or Solver.tensorNewtonCg");
    }
    this.objective = requireNonNull(objective, "objective");
    this.curvature = curvature;
    this.variables = variables;
    space =
        BackendDevice.backendOf(variables.device())
            .solverSpace(variables.type(), variables.size(), this::allocate);
  }

  Space<Span> space() {
    return space;
  }

  /** Returns a new view each time, so that the user's closing it does no harm. */
  Tensor view(Span vector) {
    return owner(vector).slice(0, variables.shape());
  }

  @Override
  public double evaluate(Span x, Span gradient) {
    return objective.evaluate(view(x), view(gradient));
  }

  @Override
  public boolean hasSecondDerivatives() {
    return !(curvature instanceof Curvature.Unknown);
  }

  @Override
  public void hessian(Span x, Span rowMajor) {
    Tensor matrix = owner(rowMajor).slice(0, x.size(), x.size());
    ((Curvature.TensorMatrix) curvature).function().evaluate(view(x), matrix);
  }

  @Override
  public void hessianProduct(Span x, Span vector, Span product) {
    ((Curvature.TensorProduct) curvature).function().evaluate(view(x), view(vector), view(product));
  }

  /** A model's weights hold the last point evaluated, which the solver may have turned down. */
  void show(Span x) {
    if (objective instanceof Model) {
      variables.scatter(x);
    }
  }

  @Override
  public double[] toArray(Span x) {
    return owner(x).toDoubleArray();
  }

  @Override
  public void fromArray(double[] values, Span out) {
    owner(out).copyFrom(values);
  }

  @Override
  public void close() {
    try (space) {
      slabs.forEach(Tensor::close);
    }
  }

  private Tensor owner(Span vector) {
    return requireNonNull(tensors.get(vector));
  }

  private Span allocate(long rows, long columns) {
    if ((double) rows * (double) columns >= 0x1p59) {
      throw new OutOfDeviceMemoryException("No device holds that many elements");
    }
    long size = rows * columns;
    long padded = Math.ceilDiv(size, ALIGNMENT) * ALIGNMENT;
    if (slabs.isEmpty() || used + padded > slabs.getLast().size()) {
      long elements = Math.max(padded, Math.min(SLAB_VECTORS * padded, SLAB_ELEMENTS));
      slabs.add(variables.device().allocate(variables.type(), elements));
      used = 0;
    }
    Tensor tensor = slabs.getLast().slice(used, size);
    used += padded;
    Span span = DeviceTensor.spanOf(tensor);
    tensors.put(span, tensor);
    return span;
  }
}
