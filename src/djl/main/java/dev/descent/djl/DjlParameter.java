package dev.descent.djl;

import static dev.descent.adapter.ModelParameter.refuse;

import ai.djl.ndarray.NDArray;
import ai.djl.pytorch.engine.PtNDArray;
import dev.descent.Tensor;
import dev.descent.adapter.Gradient;
import dev.descent.adapter.ModelParameter;
import dev.descent.djl.LibTorch.Operator;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/** One of DJL's arrays as a parameter. Its memory is held until this closes, even if DJL's does. */
final class DjlParameter implements ModelParameter, AutoCloseable {
  private static final VarHandle BUFFER =
      LibTorch.fieldOfDjl(PtNDArray.class, "dataRef", ByteBuffer.class);

  final PtNDArray array;
  final AccumulatedGradient accumulated;

  /** If not null, the gradient for the coming step. Otherwise autograd's is looked up. */
  @Nullable Gradient next;

  /** Whether a step has used the gradient since this flag was last cleared. */
  boolean stepped;

  private final String name;
  private final DjlDevice device;
  private final BooleanSupplier trainable;
  private final Long identity;
  private final boolean hasVersion;

  /** DJL's own boxed handle, which it replaces whenever it makes the array another tensor. */
  private final Object handle;

  /** Follows the array when {@code set} gives it other memory. */
  private final TorchTensor tensor;

  /** Stays with the memory that {@link #weight} returned. */
  private @Nullable TorchTensor alias;

  private long aliasAddress;

  /** An array made from Java data lies in a buffer, which only this reference keeps from the GC. */
  @SuppressWarnings("unused")
  private @Nullable ByteBuffer buffer;

  DjlParameter(String name, NDArray weight, BooleanSupplier trainable, DjlDevice device) {
    this.name = name;
    this.trainable = trainable;
    this.device = device;
    array = checked(name, "weight", weight);
    identity = TorchTensor.identity(array);
    hasVersion = !TorchTensor.isInference(array);
    handle = array.getHandle();
    tensor = TorchTensor.of(array);
    accumulated = new AccumulatedGradient(name, array, device);
  }

  /** Returns the array as PyTorch's, or throws if it is another engine's or is closed. */
  static PtNDArray checked(String name, String role, NDArray array) {
    if (!(array instanceof PtNDArray torch)) {
      throw refuse(
          name,
          "its %s is a %s; Descent updates only the PyTorch engine's arrays"
              .formatted(role, array.getClass().getSimpleName()));
    }
    if (torch.isReleased()) {
      throw new IllegalStateException("Parameter '%s': its %s is closed".formatted(name, role));
    }
    return torch;
  }

  /** Returns whether this was made for an array, which is still open and the same tensor. */
  @SuppressWarnings("ReferenceEquality") // NDArray.equals compares contents.
  boolean isOf(NDArray current) {
    return array == current && !array.isReleased() && array.getHandle() == handle;
  }

  /**
   * Tells autograd that the weight has changed, so that it refuses a graph that saved the old one.
   */
  void bumpVersion() {
    if (hasVersion) {
      tensor.bumpVersion();
    }
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  public Long identity() {
    return identity;
  }

  @Override
  public boolean isTrainable() {
    return trainable.getAsBoolean();
  }

  @Override
  public Tensor weight() {
    if (alias == null || tensor.address() != aliasAddress) {
      if (checked(name, "weight", array).isSparse()) {
        throw refuse(name, "its weight is sparse; it must be dense");
      }
      closeAlias();
      TorchTensor moved = tensor.apply(Operator.DETACH);
      var _ = moved.view(device, name, "weight");
      alias = moved;
      aliasAddress = moved.address();
      buffer = (ByteBuffer) BUFFER.get(array);
    }
    return alias.view(device, name, "weight");
  }

  @Override
  public @Nullable Gradient gradient() {
    return next != null ? next : accumulated.get();
  }

  @Override
  public void afterStep(boolean zeroed) {
    bumpVersion();
    accumulated.noteZeroed();
    stepped = true;
  }

  @Override
  public void clearGradient() {
    accumulated.clear();
  }

  @Override
  public void close() {
    accumulated.close();
    closeAlias();
    tensor.close();
  }

  private void closeAlias() {
    if (alias != null) {
      alias.close();
      alias = null;
    }
  }
}
