package dev.descent.djl;

import ai.djl.Device;
import ai.djl.pytorch.engine.PtNDArray;
import dev.descent.DType;
import dev.descent.Tensor;
import dev.descent.djl.LibTorch.Operator;
import dev.descent.djl.LibTorch.Query;
import org.jspecify.annotations.Nullable;

/** Our own reference to a PyTorch tensor, which no NDManager or NDScope can close. */
final class TorchTensor implements AutoCloseable {
  private static final int CPU = 0;
  private static final int CUDA = 1;

  private long handle;
  private @Nullable Tensor view;

  private TorchTensor(long handle) {
    this.handle = handle;
  }

  static TorchTensor of(PtNDArray array) {
    return of(array.getHandle());
  }

  /** Makes a new reference to the {@code at::Tensor} at an address. */
  static TorchTensor of(long tensor) {
    return new TorchTensor(LibTorch.query(Query.NEW_TENSOR_HANDLE, tensor));
  }

  /** Returns what all references to one tensor share, and its views and aliases do not. */
  static long identity(PtNDArray array) {
    return LibTorch.read(array.getHandle(), 1)[0]; // An at::Tensor is one pointer.
  }

  /** Returns false for the result of an operation, which gets no gradient of its own. */
  static boolean isLeaf(PtNDArray array) {
    return (byte) LibTorch.apply(Operator.IS_LEAF, array.getHandle()) != 0;
  }

  /** Returns true for a tensor that was made in inference mode, and so can never train. */
  static boolean isInference(PtNDArray array) {
    return (byte) LibTorch.apply(Operator.IS_INFERENCE, array.getHandle()) != 0;
  }

  /**
   * Makes a copy of a weight's dense gradient its gradient. The old tensor moves to the copy's
   * memory, since the user may have kept it to read or clip later gradients.
   */
  static void replaceGradientByCopy(PtNDArray weight, PtNDArray gradient) {
    long copy = LibTorch.apply(Operator.CONTIGUOUS_COPY, gradient.getHandle());
    LibTorch.setData(gradient.getHandle(), copy);
    LibTorch.swapGradient(weight.getHandle(), copy);
    LibTorch.delete(copy);
  }

  /**
   * Returns the memory as a Descent tensor, which closes with this. If it throws, this is closed
   * too.
   */
  Tensor view(DjlDevice device, String name, String role) {
    if (view == null) {
      try {
        view = device.wrap(name, role, this);
      } catch (RuntimeException e) {
        close();
        throw e;
      }
    }
    return view;
  }

  TorchTensor apply(Operator operator) {
    return new TorchTensor(LibTorch.apply(operator, handle()));
  }

  /** Returns autograd's count of the in-place changes that PyTorch has made to this tensor. */
  long version() {
    return LibTorch.version(handle());
  }

  void bumpVersion() {
    LibTorch.bumpVersion(handle());
  }

  long address() {
    return query(Query.GET_DATA_PTR);
  }

  long[] shape() {
    return LibTorch.read(query(Query.GET_SIZES), (int) query(Query.GET_DIM));
  }

  /** Returns null for a type that Descent does not use. The numbers are c10::ScalarType's. */
  @Nullable DType type() {
    return switch ((int) query(Query.GET_DTYPE)) {
      case 0, 11 -> DType.U8; // 11 is bool.
      case 1 -> DType.I8;
      case 2 -> DType.I16;
      case 3 -> DType.I32;
      case 4 -> DType.I64;
      case 5 -> DType.F16;
      case 6 -> DType.F32;
      case 7 -> DType.F64;
      case 15 -> DType.BF16;
      default -> null;
    };
  }

  boolean isOn(Device device) {
    int type = (int) query(Query.GET_DEVICE_TYPE);
    return device.isGpu()
        ? type == CUDA && (int) query(Query.GET_DEVICE_INDEX) == device.getDeviceId()
        : type == CPU;
  }

  /** Returns whether the elements lie in row-major order with no gaps. */
  boolean isContiguous() {
    long[] shape = shape();
    long[] strides = LibTorch.read(query(Query.GET_STRIDES), shape.length);
    boolean contiguous = true;
    long size = 1;
    for (int axis = shape.length - 1; axis >= 0; axis--) {
      contiguous &= shape[axis] == 1 || strides[axis] == size;
      size *= shape[axis];
    }
    return contiguous || size == 0;
  }

  @Override
  public void close() {
    if (view != null) {
      view.close();
    }
    if (handle != 0) {
      LibTorch.delete(handle);
      handle = 0;
    }
  }

  private long query(Query query) {
    return LibTorch.query(query, handle());
  }

  private long handle() {
    if (handle == 0) {
      throw new IllegalStateException("The reference to PyTorch's tensor is closed");
    }
    return handle;
  }
}
