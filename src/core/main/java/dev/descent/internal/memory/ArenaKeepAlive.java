package dev.descent.internal.memory;

import static java.lang.foreign.ValueLayout.ADDRESS;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.Arrays;
import java.util.Collections;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Keeps the caller's arenas open while kernels use their memory by raw address.
 *
 * <p>The JDK has one public way to hold an arena open: to pass one of its segments to a native
 * function. So the work runs inside a downcall, whose target is a stub that calls straight back. A
 * thread that closes the arena meanwhile gets an {@link IllegalStateException}.
 */
public final class ArenaKeepAlive {
  /** The most segments that may be held. Their nested calls must never overflow the stack. */
  private static final int MAX_SEGMENTS = 1024;

  private static final Class<?> AUTOMATIC = Arena.ofAuto().scope().getClass();

  /** Segments held by one call. More take nested calls. */
  private static final int BATCH = 32;

  private static final ThreadLocal<ArenaKeepAlive> CURRENT =
      ThreadLocal.withInitial(ArenaKeepAlive::new);

  private final MemorySegment[] batch = new MemorySegment[BATCH];
  private MemorySegment[] segments = batch;
  private int held;
  private @Nullable Runnable work;
  private @Nullable Throwable failure;

  private ArenaKeepAlive() {}

  /** Returns whether anyone can free this memory while it is still reachable. */
  public static boolean isClosable(MemorySegment memory) {
    return memory.isNative()
        && !memory.scope().equals(Arena.global().scope())
        && !AUTOMATIC.isInstance(memory.scope());
  }

  /** Throws if so many arenas cannot be held. */
  public static void checkCount(int arenas) {
    if (arenas > MAX_SEGMENTS) {
      throw new IllegalArgumentException(
          "The wrapped tensors come from %d arenas that can be closed; at most %d may be in use at once"
              .formatted(arenas, MAX_SEGMENTS));
    }
  }

  /** Runs the work, or throws if a segment is already freed. Heap segments need no holding. */
  public static void whileAlive(MemorySegment[] segments, Runnable work) {
    if (segments.length == 0) {
      work.run();
      return;
    }
    checkCount(segments.length);
    ArenaKeepAlive keepAlive = CURRENT.get();
    keepAlive.segments = segments;
    keepAlive.held = 0;
    keepAlive.work = work;
    descend();
    Throwable thrown = keepAlive.failure;
    keepAlive.failure = null;
    if (thrown instanceof Error e) {
      throw e;
    }
    if (thrown != null) {
      throw (RuntimeException) thrown;
    }
  }

  /** Holds the next batch, or does the work. Nothing may be thrown into the native frame. */
  private static void descend() {
    ArenaKeepAlive keepAlive = CURRENT.get();
    try {
      if (keepAlive.held < keepAlive.segments.length) {
        keepAlive.takeBatch();
        Call.HOLD.invokeExact(keepAlive.batch);
      } else {
        keepAlive.takeWork().run();
      }
    } catch (Throwable e) {
      keepAlive.failure = e;
    }
  }

  private void takeBatch() {
    for (int i = 0; i < BATCH; i++, held++) {
      boolean holdable = held < segments.length && segments[held].isNative();
      batch[i] = holdable ? segments[held] : MemorySegment.NULL;
    }
  }

  /**
   * Returns the work and resets this object, so that the work can reuse it and no segment stays
   * reachable.
   */
  private Runnable takeWork() {
    Runnable taken = Objects.requireNonNull(work);
    work = null;
    segments = batch;
    Arrays.fill(batch, MemorySegment.NULL);
    return taken;
  }

  /** Linked at first use. The stub ignores its arguments, which C's convention allows. */
  private static final class Call {
    static final MethodHandle HOLD = link();

    private static MethodHandle link() {
      try {
        Linker linker = Linker.nativeLinker();
        MethodHandle descend =
            MethodHandles.lookup()
                .findStatic(ArenaKeepAlive.class, "descend", MethodType.methodType(void.class));
        MemorySegment stub =
            linker.upcallStub(descend, FunctionDescriptor.ofVoid(), Arena.global());
        MemoryLayout[] addresses = Collections.nCopies(BATCH, ADDRESS).toArray(MemoryLayout[]::new);
        return linker
            .downcallHandle(stub, FunctionDescriptor.ofVoid(addresses))
            .asSpreader(MemorySegment[].class, BATCH);
      } catch (ReflectiveOperationException e) {
        throw new LinkageError("Cannot link the call that holds arenas open", e);
      }
    }
  }
}
