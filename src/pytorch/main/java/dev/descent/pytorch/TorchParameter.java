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

  /** A frozen weight from inference mode has no version counter. */
  private final boolean isInference;

  private dev.descent.@Nullable Tensor weight;
  private @Nullable Gradient dense;

  /** Whether the parameter is in a group of {@code addSparse}. */
  boolean sparse;

  private final ZeroedGradient zeroed = new ZeroedGradient();

  TorchParameter(String name, Tensor tensor, TorchSource source) {
    this.name = name;
    this.source = source;
    memory = source.memory();
    this.tensor = new Tensor(tensor).retainReference();
    implementation = this.tensor.unsafeGetTensorImpl();
    isInference = tensor.is_inference();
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
  public boolean isSparse() {
    return sparse;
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
    if (!gradient.defined()) {
      return null;
    }
    boolean wasZeroed = zeroed.is(gradient);
    if (wasZeroed && zeroed.isUntouched(gradient)) {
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
    if (source.zeroesGradients() && !wasZeroed && sharesMemory(gradient)) {
      unshareGradient();
    }
    long address = TorchMemory.address(gradient);
    if (dense == null || !TorchMemory.describes(dense.values(), gradient, address)) {
      dense = new Gradient(memory.wrap(name, "gradient", gradient, address));
    }
    return dense;
  }

  @Override
  public void afterStep(boolean zeroedByStep) {
    bumpVersion();
    if (zeroedByStep && sparse) {
      clearGradient(); // Zeroed rows would pile up, since autograd appends to a sparse gradient.
    } else if (zeroedByStep) {
      zeroed.remember(tensor.grad());
    }
  }

  @Override
  public void clearGradient() {
    zeroed.close();
    if (tensor.is_leaf() && tensor.grad().defined()) {
      tensor.mutable_grad().reset();
    }
  }

  @Override
  public Runnable takeGradient() {
    Tensor taken = new Tensor(tensor.grad()).retainReference();
    clearGradient();
    return taken::deallocate;
  }

  @Override
  public void close() {
    zeroed.close();
    tensor.deallocate();
  }

  /** Makes autograd refuse a backward pass through a graph that saved the weight's old values. */
  void bumpVersion() {
    if (!isInference) {
      implementation.bump_version();
    }
  }

  /**
   * Replaces the gradient with a copy if anything else holds its memory. What {@code grad()} has
   * returned earlier follows it.
   */
  void unshareGradient() {
    Tensor gradient = tensor.grad();
    if (!gradient.is_sparse() && isShared(gradient)) {
      tensor.mutable_grad().put(gradient.detach().clone());
    }
  }

  private void checkLeaf() {
    if (!tensor.is_leaf()) {
      throw refuse(
          name, "it is the result of an operation, not a leaf, so an update would be lost");
    }
  }

  /**
   * Returns whether a parameter that has been asked before this one has its gradient in the same
   * memory, as after {@code a.view(n) + b.view(n)}. Zeroing one would then erase the other.
   */
  private boolean sharesMemory(Tensor gradient) {
    if (!isShared(gradient)) {
      return false;
    }
    long start = TorchMemory.address(gradient);
    long end = start + gradient.nbytes();
    return source.parameters().stream()
        .anyMatch(other -> other.hasGradientIn(start, end) && !other.tensor.is_same(tensor));
  }

  private static boolean isShared(Tensor gradient) {
    return gradient.use_count() > 1 || gradient.storage().use_count() > 1;
  }

  private boolean hasGradientIn(long start, long end) {
    if (dense == null) {
      return false;
    }
    long address = dense.values().address();
    return address < end
        && start < address + dense.values().byteSize()
        && tensor.grad().defined()
        && TorchMemory.readAddress(tensor.grad()) == address;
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
