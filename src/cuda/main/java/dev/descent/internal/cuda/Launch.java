package dev.descent.internal.cuda;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.ref.Reference;
import java.util.function.IntSupplier;
import jcuda.Pointer;
import jcuda.driver.CUfunction;
import jcuda.driver.CUstream;
import jcuda.driver.JCudaDriver;

/**
 * A kernel and its one argument. Running it allocates nothing. It serves one thread at a time, and
 * needs no closing.
 */
public final class Launch {
  /** The most that every driver accepts. */
  public static final int MAX_ARGUMENT_BYTES = 4096;

  // The keys in cuLaunchKernel's list of extra options.
  private static final long END = 0;
  private static final long BUFFER_POINTER = 1;
  private static final long BUFFER_SIZE = 2;

  private final Context context;
  private final String what;
  private final Struct arguments;
  private final CUstream stream = new CUstream();
  private final IntSupplier call;
  private int blocksX;
  private int blocksY;
  private int threads;

  Launch(Context context, CUfunction function, String name, StructType type) {
    long argumentBytes = type.byteSize();
    if (argumentBytes < 1 || argumentBytes > MAX_ARGUMENT_BYTES) {
      throw new IllegalArgumentException(
          "%s cannot take %d bytes of arguments; the limits are 1 and %d"
              .formatted(name, argumentBytes, MAX_ARGUMENT_BYTES));
    }
    this.context = context;
    this.what = "Launching " + name;
    Arena arena = Arena.ofAuto();
    this.arguments = new Struct(type, arena.allocate(argumentBytes, 16));
    long size = arena.allocateFrom(JAVA_LONG, argumentBytes).address();
    // Laid out once in native memory, so JCuda has nothing to convert at each launch.
    MemorySegment options =
        arena.allocateFrom(
            JAVA_LONG, BUFFER_POINTER, arguments.bytes().address(), BUFFER_SIZE, size, END);
    Pointer extra = Handles.pointer(options.address());
    this.call =
        () ->
            JCudaDriver.cuLaunchKernel(
                function, blocksX, blocksY, 1, threads, 1, 1, 0, stream, null, extra);
  }

  /** Returns the struct. Each run copies it, so it may change straight after. */
  public Struct arguments() {
    return arguments;
  }

  /** Queues the kernel on a stream, where 0 is the legacy default stream. Does not wait. */
  public void run(int blocks, int threads, long stream) {
    run(blocks, 1, threads, stream);
  }

  /** Queues the kernel with a grid of two dimensions. */
  public void run(int blocksX, int blocksY, int threads, long stream) {
    this.blocksX = blocksX;
    this.blocksY = blocksY;
    this.threads = threads;
    Handles.set(this.stream, stream);
    try {
      context.call(what, call);
    } finally {
      Reference.reachabilityFence(this);
    }
  }
}
