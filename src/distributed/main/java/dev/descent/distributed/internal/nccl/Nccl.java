package dev.descent.distributed.internal.nccl;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.descent.DeviceException;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.distributed.internal.transport.RankInfo;
import dev.descent.internal.cuda.CudaBackend;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.EnumMap;
import java.util.Map;
import java.util.Objects;

/**
 * NCCL's C functions, called with one device's context current. Handles and addresses are longs.
 */
final class Nccl {
  // An ncclRedOp_t, and three of ncclDataType_t.
  static final int SUM = 0;
  static final int UINT8 = 1;
  static final int FLOAT32 = 7;
  static final int FLOAT64 = 8;

  /** The {@code ncclResult_t} of a call that a non-blocking communicator has not finished. */
  private static final int IN_PROGRESS = 7;

  private static final String LIBRARY = "libnccl.so.2";
  private static final MemoryLayout UNIQUE_ID =
      MemoryLayout.structLayout(MemoryLayout.sequenceLayout(128, JAVA_BYTE));

  /** As declared in nccl.h. Each returns an {@code ncclResult_t}. */
  enum Function {
    GET_UNIQUE_ID("ncclGetUniqueId", ADDRESS),
    INIT_RANK("ncclCommInitRankConfig", ADDRESS, JAVA_INT, UNIQUE_ID, JAVA_INT, ADDRESS),
    GET_ASYNC_ERROR("ncclCommGetAsyncError", JAVA_LONG, ADDRESS),
    ABORT("ncclCommAbort", JAVA_LONG),
    FINALIZE("ncclCommFinalize", JAVA_LONG),
    DESTROY("ncclCommDestroy", JAVA_LONG),
    GROUP_START("ncclGroupStart"),
    GROUP_END("ncclGroupEnd"),
    /** Source, count, type, peer, communicator, stream. */
    SEND("ncclSend", JAVA_LONG, JAVA_LONG, JAVA_INT, JAVA_INT, JAVA_LONG, JAVA_LONG),
    /** Target, count, type, peer, communicator, stream. */
    RECEIVE("ncclRecv", JAVA_LONG, JAVA_LONG, JAVA_INT, JAVA_INT, JAVA_LONG, JAVA_LONG),
    /** Source, target, count, type, operation, communicator, stream. */
    ALL_REDUCE(
        "ncclAllReduce", JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_INT, JAVA_INT, JAVA_LONG, JAVA_LONG),
    /** As {@link #ALL_REDUCE}, with the target's count. */
    REDUCE_SCATTER(
        "ncclReduceScatter",
        JAVA_LONG,
        JAVA_LONG,
        JAVA_LONG,
        JAVA_INT,
        JAVA_INT,
        JAVA_LONG,
        JAVA_LONG),
    /** Source, target, count, type, root, communicator, stream. */
    BROADCAST(
        "ncclBroadcast", JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_INT, JAVA_INT, JAVA_LONG, JAVA_LONG),
    /** Source, target, count, type, communicator, stream. */
    ALL_GATHER("ncclAllGather", JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_INT, JAVA_LONG, JAVA_LONG);

    private final String symbol;

    @SuppressWarnings("ImmutableEnumChecker") // A descriptor is immutable, though not marked so.
    private final FunctionDescriptor signature;

    Function(String symbol, MemoryLayout... arguments) {
      this.symbol = symbol;
      this.signature = FunctionDescriptor.of(JAVA_INT, arguments);
    }
  }

  private final CudaBackend cuda;
  private final ProcessGroup.Errors errors;
  private final Map<Function, MethodHandle> handles = new EnumMap<>(Function.class);
  private final MethodHandle errorString;

  Nccl(CudaBackend cuda, ProcessGroup.Errors errors) {
    this.errors = errors;
    this.cuda = cuda;
    Linker linker = Linker.nativeLinker();
    SymbolLookup library = load();
    for (Function function : Function.values()) {
      MemorySegment symbol =
          library
              .find(function.symbol)
              .orElseThrow(() -> new DeviceException("Sharding on CUDA needs NCCL 2.14 or later"));
      handles.put(function, linker.downcallHandle(symbol, function.signature));
    }
    errorString =
        linker.downcallHandle(
            library.findOrThrow("ncclGetErrorString"), FunctionDescriptor.of(ADDRESS, JAVA_INT));
  }

  /**
   * Keeps NCCL's own sockets on loopback, unless the user has chosen an interface. It would avoid
   * loopback, and the environment is the only place where it looks.
   */
  static void confineToLoopback() {
    MethodHandle setenv =
        libc("setenv", FunctionDescriptor.of(JAVA_INT, ADDRESS, ADDRESS, JAVA_INT));
    try (Arena arena = Arena.ofConfined()) {
      if ((int)
              invoke(setenv, arena.allocateFrom("NCCL_SOCKET_IFNAME"), arena.allocateFrom("lo"), 0)
          != 0) {
        throw new IllegalStateException("Cannot set NCCL_SOCKET_IFNAME");
      }
    }
  }

  /** Returns what NCCL tells hosts apart by: {@code NCCL_HOSTID}, or the name and the boot's id. */
  static String hostId() {
    MethodHandle getenv = libc("getenv", FunctionDescriptor.of(ADDRESS, ADDRESS));
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment chosen = (MemorySegment) invoke(getenv, arena.allocateFrom("NCCL_HOSTID"));
      return chosen.address() != 0
          ? text(chosen)
          : Files.readString(Path.of("/proc/sys/kernel/hostname"))
              + Files.readString(Path.of("/proc/sys/kernel/random/boot_id"));
    } catch (IOException e) {
      return ""; // Such workers count as one host, which can cost only speed.
    }
  }

  /** Returns what the members of a new communicator must all be given. */
  byte[] uniqueId() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment id = arena.allocate(UNIQUE_ID);
      call(Function.GET_UNIQUE_ID, id);
      return id.toArray(JAVA_BYTE);
    }
  }

  /** Returns a non-blocking communicator, which is in progress until all its members have one. */
  long initRank(byte[] id, RankInfo info) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment handle = arena.allocate(JAVA_LONG);
      // ncclConfig_t as far as `blocking`: its size in two halves, a magic number, the version that
      // ended there, and 0. NCCL gives later fields their defaults.
      MemorySegment config = arena.allocateFrom(JAVA_INT, 20, 0, 0xcafebeef, 21400, 0);
      call(
          Function.INIT_RANK,
          handle,
          info.worldSize(),
          arena.allocateFrom(JAVA_BYTE, id),
          info.rank(),
          config);
      return handle.get(JAVA_LONG, 0);
    }
  }

  /** Returns whether the last call is unfinished, or throws if it or queued work has failed. */
  boolean isInProgress(long communicator) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment result = arena.allocate(JAVA_INT);
      callBare(Function.GET_ASYNC_ERROR, communicator, result);
      check("An NCCL collective", result.get(JAVA_INT, 0));
      return result.get(JAVA_INT, 0) == IN_PROGRESS;
    }
  }

  void abort(long communicator) {
    callBare(Function.ABORT, communicator);
  }

  /** Queues sends and receives as one launch, so that none waits for another. */
  void grouped(Runnable transfers) {
    call(Function.GROUP_START);
    try {
      transfers.run();
    } finally {
      call(Function.GROUP_END);
    }
  }

  /** Sends or receives the first bytes of some memory, unless there are none. */
  void transfer(
      Function direction, MemorySegment memory, long bytes, int peer, long handle, long stream) {
    if (bytes > 0) {
      call(direction, memory.address(), bytes, UINT8, peer, handle, stream);
    }
  }

  /**
   * Starts a call. Poll {@link #isInProgress} before the next use of its communicator or stream.
   */
  void call(Function function, Object... arguments) {
    check(function.symbol, cuda.callInContext(() -> invoke(function, arguments)));
  }

  /** For the watchdog, which must not depend on a driver that may be stuck. */
  private void callBare(Function function, Object... arguments) {
    check(function.symbol, invoke(function, arguments));
  }

  private int invoke(Function function, Object[] arguments) {
    return (int) invoke(Objects.requireNonNull(handles.get(function)), arguments);
  }

  private void check(String what, int result) {
    if (result != 0 && result != IN_PROGRESS) {
      throw errors.create(
          what + " failed: " + text((MemorySegment) invoke(errorString, result)), null);
    }
  }

  private static String text(MemorySegment pointer) {
    return pointer.reinterpret(Long.MAX_VALUE).getString(0);
  }

  private static MethodHandle libc(String name, FunctionDescriptor signature) {
    Linker linker = Linker.nativeLinker();
    return linker.downcallHandle(linker.defaultLookup().findOrThrow(name), signature);
  }

  /** Calls a downcall handle, which throws no checked exception. */
  private static Object invoke(MethodHandle function, Object... arguments) {
    try {
      return function.invokeWithArguments(arguments);
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable e) {
      throw new AssertionError(e);
    }
  }

  private static SymbolLookup load() {
    try {
      return SymbolLookup.libraryLookup(LIBRARY, Arena.global());
    } catch (IllegalArgumentException e) {
      throw new DeviceException(
          "Sharding on CUDA needs NCCL, and %s cannot be loaded; put its folder on LD_LIBRARY_PATH"
              .formatted(LIBRARY),
          e);
    }
  }
}
