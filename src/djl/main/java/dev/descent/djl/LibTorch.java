package dev.descent.djl;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import ai.djl.pytorch.jni.LibUtils;
import dev.descent.DeviceException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.file.Path;
import java.util.Locale;
import org.jspecify.annotations.Nullable;

/**
 * The stable C interface ({@code aoti_torch_*}) of the libtorch that DJL has loaded. A handle is
 * the address of an {@code at::Tensor}, both there and in DJL. Each function returns a status, and
 * its result through its last argument.
 */
final class LibTorch {
  /** A function of one handle. */
  enum Query {
    NEW_TENSOR_HANDLE,
    GET_DATA_PTR,
    GET_DIM,
    GET_SIZES,
    GET_STRIDES,
    GET_DTYPE,
    GET_DEVICE_TYPE,
    GET_DEVICE_INDEX;

    @SuppressWarnings("ImmutableEnumChecker") // An address of code.
    private final MemorySegment function = find(CPU, name().toLowerCase(Locale.ROOT));
  }

  /** An operator that the C interface reaches only through the dispatcher. */
  enum Operator {
    VERSION("_version"),
    DETACH("detach"),
    IS_INFERENCE("is_inference"),
    IS_LEAF("is_leaf"),
    CONTIGUOUS_COPY("alias_copy"),
    SET_DATA("set_data"),
    INDICES("_indices"),
    VALUES("_values");

    @SuppressWarnings("ImmutableEnumChecker") // A read-only C string.
    private final MemorySegment qualifiedName;

    Operator(String name) {
      qualifiedName = Arena.global().allocateFrom("aten::" + name).asReadOnly();
    }
  }

  static final SymbolLookup CPU = library("torch_cpu");
  private static final MemorySegment DELETE = find(CPU, "delete_tensor_object");
  private static final MemorySegment DISPATCH = find(CPU, "call_dispatcher");
  private static final MemorySegment NO_OVERLOAD = Arena.global().allocateFrom("");

  private static final MethodHandle OF_HANDLE = link(FunctionDescriptor.of(JAVA_INT, JAVA_LONG));
  private static final MethodHandle OF_HANDLE_AND_RESULT =
      link(FunctionDescriptor.of(JAVA_INT, JAVA_LONG, ADDRESS));
  private static final MethodHandle OF_INDEX_AND_RESULT =
      link(FunctionDescriptor.of(JAVA_INT, JAVA_INT, ADDRESS));
  private static final MethodHandle OF_NAMES_AND_STACK =
      link(FunctionDescriptor.of(JAVA_INT, ADDRESS, ADDRESS, ADDRESS));

  /** The C++ function behind {@link Operator#VERSION}, where the library has it under this name. */
  private static final @Nullable MethodHandle DIRECT_VERSION =
      CPU.find("_ZN2at4_ops8_version4callERKNS_6TensorE")
          .map(function -> link(FunctionDescriptor.of(JAVA_LONG, JAVA_LONG)).bindTo(function))
          .orElse(null);

  /** {@code torch::autograd::impl::bump_version}, where the library has it under this name. */
  private static final @Nullable MethodHandle BUMP_VERSION =
      CPU.find("_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE")
          .map(function -> link(FunctionDescriptor.ofVoid(JAVA_LONG)).bindTo(function))
          .orElse(null);

  /** {@code TensorImpl::mutable_grad}, where the library has it under this name. */
  private static final @Nullable MethodHandle MUTABLE_GRAD =
      library("c10")
          .find("_ZN3c1010TensorImpl12mutable_gradEv")
          .map(
              function ->
                  link(FunctionDescriptor.of(ADDRESS.withTargetLayout(JAVA_LONG), JAVA_LONG))
                      .bindTo(function))
          .orElse(null);

  private static final ThreadLocal<MemorySegment> RESULT =
      ThreadLocal.withInitial(() -> Arena.ofAuto().allocate(JAVA_LONG));

  private LibTorch() {}

  /** Returns a result of 64 bits. One of 32 is in the low half. */
  static long query(Query query, long handle) {
    MemorySegment result = RESULT.get();
    int status;
    try {
      status = (int) OF_HANDLE_AND_RESULT.invokeExact(query.function, handle, result);
    } catch (Throwable e) {
      throw unreachable(e);
    }
    check(status, query);
    return result.get(JAVA_LONG, 0);
  }

  /** Returns the integer, or a new handle to the tensor, that an operator of one tensor gives. */
  static long apply(Operator operator, long handle) {
    MemorySegment stack = RESULT.get();
    stack.set(JAVA_LONG, 0, query(Query.NEW_TENSOR_HANDLE, handle));
    dispatch(operator, stack);
    return stack.get(JAVA_LONG, 0);
  }

  /**
   * Does {@code tensor.data = other}, so that all references to the tensor see the other's memory.
   */
  static void setData(long tensor, long other) {
    long first = query(Query.NEW_TENSOR_HANDLE, tensor);
    long second = query(Query.NEW_TENSOR_HANDLE, other);
    try (Arena arena = Arena.ofConfined()) {
      dispatch(Operator.SET_DATA, arena.allocateFrom(JAVA_LONG, first, second));
    }
  }

  /** A step asks this of every gradient, and the dispatcher would look it up by name each time. */
  static long version(long handle) {
    if (DIRECT_VERSION == null) {
      return apply(Operator.VERSION, handle);
    }
    try {
      return (long) DIRECT_VERSION.invokeExact(handle);
    } catch (Throwable e) {
      throw unreachable(e);
    }
  }

  /** Raises a tensor's version counter. It must not be an inference tensor, which has none. */
  static void bumpVersion(long handle) {
    if (BUMP_VERSION != null) {
      try {
        BUMP_VERSION.invokeExact(handle);
      } catch (Throwable e) {
        throw unreachable(e);
      }
    }
  }

  /**
   * Exchanges a weight's {@code grad} with the tensor of a handle, which neither DJL nor the C
   * interface can do. Each of the two is one counted pointer, so no count changes. Does nothing if
   * the library lacks the function.
   */
  static void swapGradient(long weight, long handle) {
    if (MUTABLE_GRAD == null) {
      return;
    }
    MemorySegment grad;
    try {
      grad = (MemorySegment) MUTABLE_GRAD.invokeExact(read(weight, 1)[0]);
    } catch (Throwable e) {
      throw unreachable(e);
    }
    MemorySegment other = MemorySegment.ofAddress(handle).reinterpret(JAVA_LONG.byteSize());
    long old = grad.get(JAVA_LONG, 0);
    grad.set(JAVA_LONG, 0, other.get(JAVA_LONG, 0));
    other.set(JAVA_LONG, 0, old);
  }

  static void delete(long handle) {
    int status;
    try {
      status = (int) OF_HANDLE.invokeExact(DELETE, handle);
    } catch (Throwable e) {
      throw unreachable(e);
    }
    check(status, "DELETE");
  }

  /** Returns the function for {@link #currentStream}, which only a CUDA build has. */
  static MemorySegment findCurrentStream() {
    return find(library("torch_cuda"), "get_current_cuda_stream");
  }

  /** Returns the {@code cudaStream_t} on which PyTorch queues this thread's work for a GPU. */
  static long currentStream(MemorySegment function, int gpu) {
    MemorySegment result = RESULT.get();
    int status;
    try {
      status = (int) OF_INDEX_AND_RESULT.invokeExact(function, gpu, result);
    } catch (Throwable e) {
      throw unreachable(e);
    }
    check(status, "GET_CURRENT_CUDA_STREAM");
    return result.get(JAVA_LONG, 0);
  }

  /** Reads 64-bit values at an address that libtorch gave. */
  static long[] read(long address, int count) {
    return MemorySegment.ofAddress(address)
        .reinterpret(count * JAVA_LONG.byteSize())
        .toArray(JAVA_LONG);
  }

  /** Returns a private field of one of DJL's wrappers of libtorch. */
  static VarHandle fieldOfDjl(Class<?> owner, String name, Class<?> type) {
    try {
      return MethodHandles.privateLookupIn(owner, MethodHandles.lookup())
          .findVarHandle(owner, name, type);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("Descent cannot work with this DJL; it is tested with 0.36.0", e);
    }
  }

  /** Calls an operator, which deletes the handles on the stack and leaves its result there. */
  private static void dispatch(Operator operator, MemorySegment stack) {
    int status;
    try {
      status =
          (int)
              OF_NAMES_AND_STACK.invokeExact(DISPATCH, operator.qualifiedName, NO_OVERLOAD, stack);
    } catch (Throwable e) {
      throw unreachable(e);
    }
    check(status, operator);
  }

  private static SymbolLookup library(String name) {
    Path file = Path.of(LibUtils.getLibtorchPath(), System.mapLibraryName(name));
    return SymbolLookup.libraryLookup(file, Arena.global());
  }

  private static MemorySegment find(SymbolLookup library, String name) {
    String symbol = "aoti_torch_" + name;
    return library
        .find(symbol)
        .orElseThrow(
            () -> new UnsatisfiedLinkError("Descent needs PyTorch 2.7 or later, for " + symbol));
  }

  private static MethodHandle link(FunctionDescriptor signature) {
    return Linker.nativeLinker().downcallHandle(signature);
  }

  private static void check(int status, Object call) {
    if (status != 0) {
      throw new DeviceException("PyTorch failed at " + call + ", and logged the cause");
    }
  }

  static Error unreachable(Throwable e) {
    return e instanceof Error error ? error : new AssertionError("A downcall threw", e);
  }
}
