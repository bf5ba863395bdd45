package dev.descent.pytorch;

import static dev.descent.adapter.ModelParameter.refuse;

import dev.descent.adapter.Gradient;
import dev.descent.adapter.ModelParameter;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorImpl;
import org.jspecify.annotations.Nullable;

/** One PyTorch parameter, whose gradient autograd may replace or drop between any two steps. */
final class TorchParameter implements ModelParameter, AutoCloseable {
  private final String name;
  private final TorchSource source;
  private final TorchMemory memory;

  /** A handle of our own, which keeps the tensor alive after the caller's, or its scope, closes. */
  private final Tensor tensor;

  private final TensorImpl implementation;
  private dev.descent.@Nullable Tensor weight;
  private @Nullable Gradient dense;

  /** Whether the parameter is in a group of {@code addSparse}. */
  boolean sparse;

  /**
   * The gradient that the last step zeroed, or null. Backward has reached the parameter if there is
   * another gradient now, or this one's version has risen. Holding it keeps a new gradient from
   * taking its address.
   */
  private @Nullable Tensor zeroed;

  private long zeroedVersion;

  TorchParameter(String name, Tensor tensor, TorchSource source) {
    this.name = name;
    this.source = source;
    memory = source.memory();
    this.tensor = new Tensor(tensor).retainReference();
    implementation = this.tensor.unsafeGetTensorImpl();
  }

  Tensor tensor() {
    return tensor;
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  public Object identity() {
    return implementation.address();
  }

  @Override
  public boolean isTrainable() {
    return tensor.requires_grad();
  }

  @Override
  public dev.descent.Tensor weight() {
    if (weight != null && !TorchMemory.describes(weight, tensor, TorchMemory.address(tensor))) {
      weight.close();
      weight = null;
    }
    if (weight == null) {
      checkLeaf();
      weight = memory.wrap(name, "weight", tensor);
    }
    return weight;
  }

  @Override
  public @Nullable Gradient gradient() {
    if (weight == null) {
      checkLeaf(); // A non-leaf never gets a gradient, and would be skipped silently.
    }
    Tensor gradient = tensor.grad();
    if (!gradient.defined() || isStillZeroed(gradient)) {
      return null;
    }
    if (gradient.is_sparse() != sparse) {
      throw refuse(
          name,
          sparse
              ? "its gradient is dense; give it to add, not addSparse"
              : "its gradient is sparse; give it to addSparse");
    }
    if (sparse) {
      return rowsOf(gradient);
    }
    long address = TorchMemory.address(gradient);
    if (dense == null || !TorchMemory.describes(dense.values(), gradient, address)) {
      dense = new Gradient(memory.wrap(name, "gradient", gradient, address));
    }
    return dense;
  }

  @Override
  public void afterStep(boolean zeroedByStep) {
    implementation.bump_version(); // Autograd then refuses a graph that saved the old weight.
    if (zeroedByStep && sparse) {
      clearGradient(); // Zeroed rows would pile up, since autograd appends to a sparse gradient.
    } else if (zeroedByStep) {
      Tensor gradient = tensor.grad();
      if (zeroed == null || !zeroed.is_same(gradient)) {
        releaseZeroed();
        zeroed = new Tensor(gradient).retainReference();
      }
      zeroedVersion = gradient._version();
    }
  }

  @Override
  public void clearGradient() {
    releaseZeroed();
    if (tensor.is_leaf() && tensor.grad().defined()) {
      tensor.mutable_grad().reset();
    }
  }

  @Override
  public void close() {
    releaseZeroed();
    tensor.deallocate();
  }

  private void checkLeaf() {
    if (!tensor.is_leaf()) {
      throw refuse(
          name, "it is the result of an operation, not a leaf, so an update would be lost");
    }
  }

  private boolean isStillZeroed(Tensor gradient) {
    return zeroed != null && zeroed.is_same(gradient) && gradient._version() == zeroedVersion;
  }

  private void releaseZeroed() {
    if (zeroed != null) {
      zeroed.deallocate();
      zeroed = null;
    }
  }

  /** Tables whose outputs were added share one tensor of values, so a step zeroes only a copy. */
  private Gradient rowsOf(Tensor gradient) {
    if (gradient.sparse_dim() != 1) {
      throw refuse(name, "its gradient must be sparse in its rows alone");
    }
    Tensor values = gradient._values().contiguous();
    return new Gradient(
        memory.wrap(name, "gradient", source.zeroesGradients() ? values.clone() : values),
        memory.wrap(name, "row indices", gradient._indices().select(0, 0).contiguous()));
  }
}
