package dev.descent.pytorch;

import static dev.descent.adapter.ModelParameter.refuse;

import dev.descent.DType;
import dev.descent.Device;
import java.lang.foreign.MemorySegment;
import java.util.function.Consumer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Scalar;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.cuda.CUDAStream;
import org.bytedeco.pytorch.global.torch;
import org.bytedeco.pytorch.global.torch_cuda;
import org.jspecify.annotations.Nullable;

/** PyTorch's tensors on one device as Descent's, with no copy. */
final class TorchMemory implements AutoCloseable {
  private static final int HOST = -1;

  private final int ordinal;
  private final Device device;

  /** Opens the device that holds a tensor. */
  TorchMemory(String name, Tensor sample) {
    ordinal = ordinalOf(name, sample);
    device = ordinal == HOST ? Device.cpu(torch.get_num_threads()) : Device.cuda(ordinal);
  }

  /** Returns whether what {@link #wrap} gave earlier still describes a tensor at this address. */
  static boolean describes(dev.descent.Tensor wrapped, Tensor tensor, long address) {
    return address == wrapped.address()
        && tensor.nbytes() == wrapped.byteSize()
        && tensor.is_contiguous()
        // Asking for the type is slow, and a trainable tensor of 32 bits can only be Float.
        && (wrapped.type() == DType.F32 || typeOf(tensor) == wrapped.type());
  }

  static long address(Tensor tensor) {
    Pointer data = tensor.data_ptr();
    return data == null ? 0 : data.address();
  }

  /** As {@link #address}, but a {@link WatchedTensor} does not take the call for a write. */
  static long readAddress(Tensor tensor) {
    Pointer data = tensor.const_data_ptr();
    return data == null ? 0 : data.address();
  }

  Device device() {
    return device;
  }

  /** Returns PyTorch's current stream on this thread. */
  long stream() {
    return ordinal == HOST ? 0 : Streams.current(ordinal);
  }

  /** Returns to the driver the GPU memory that PyTorch holds but does not use. */
  void emptyCache() {
    if (ordinal != HOST) {
      torch.emptyCache();
    }
  }

  /**
   * Describes a tensor's memory as it is now.
   *
   * @param role what the tensor is to the parameter, for a message
   */
  dev.descent.Tensor wrap(String name, String role, Tensor tensor) {
    if (tensor.layout().intern() != torch.Layout.Strided) {
      throw notContiguous(name, role);
    }
    return wrap(name, role, tensor, address(tensor));
  }

  /** As {@link #wrap(String, String, Tensor)}, for a dense tensor whose address is known. */
  dev.descent.Tensor wrap(String name, String role, Tensor tensor, long address) {
    if (ordinalOf(name, tensor) != ordinal) {
      throw refuse(name, "its " + role + " is not on " + device + " with the other tensors");
    }
    if (!tensor.is_contiguous() || tensor.is_neg()) {
      throw notContiguous(name, role);
    }
    DType type = typeOf(tensor);
    if (type == null) {
      throw refuse(
          name,
          "its " + role + " is " + tensor.scalar_type().intern() + "; use Float, BFloat16 or Half");
    }
    long bytes = tensor.nbytes();
    if (bytes > 0 && tensor.storage_offset() * type.bytes() + bytes > tensor.storage().nbytes()) {
      throw refuse(name, "the storage of its " + role + " has been freed or shrunk");
    }
    return device.wrap(MemorySegment.ofAddress(address).reinterpret(bytes), type, tensor.shape());
  }

  /** Implements {@link dev.descent.adapter.ParameterSource#probe}. */
  float[] probe(float[] values, Consumer<dev.descent.Tensor> update) {
    try (PointerScope _ = new PointerScope()) {
      org.bytedeco.pytorch.Device where =
          new org.bytedeco.pytorch.Device(ordinal == HOST ? "cpu" : "cuda:" + ordinal);
      // The product is a kernel of PyTorch's, which the step must wait for.
      Tensor all = Tensor.create(values).to(where, torch.ScalarType.Float).mul(new Scalar(1));
      update.accept(wrap("probe", "weight", all.narrow(0, 1, values.length - 1L)));
      float[] seen = new float[values.length];
      all.cpu().data_ptr_float().get(seen);
      return seen;
    }
  }

  @Override
  public void close() {
    device.close();
  }

  private static IllegalArgumentException notContiguous(String name, String role) {
    return refuse(name, "its " + role + " is not contiguous, so it cannot be used in place");
  }

  private static int ordinalOf(String name, Tensor tensor) {
    if (tensor.is_cpu()) {
      return HOST;
    }
    if (!tensor.is_cuda()) {
      throw refuse(name, "it is neither on the CPU nor on a CUDA GPU");
    }
    try (org.bytedeco.pytorch.Device gpu = tensor.device()) {
      return gpu.index();
    }
  }

  /** Returns null for a type that Descent does not use. */
  private static @Nullable DType typeOf(Tensor tensor) {
    return switch (tensor.scalar_type().intern()) {
      case Float -> DType.F32;
      case BFloat16 -> DType.BF16;
      case Half -> DType.F16;
      case Double -> DType.F64;
      case Long -> DType.I64;
      case Int -> DType.I32;
      case Short -> DType.I16;
      case Char -> DType.I8;
      case Byte, Bool -> DType.U8;
      default -> null;
    };
  }

  /** A separate class, since the classes that it needs come only with PyTorch's GPU build. */
  private static final class Streams {
    static long current(int ordinal) {
      try (CUDAStream current = torch_cuda.getCurrentCUDAStream((byte) ordinal)) {
        Pointer stream = current.stream();
        return stream == null ? 0 : stream.address(); // The default stream is a null pointer.
      }
    }
  }
}
