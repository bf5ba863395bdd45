package dev.descent.internal.backend;

import dev.descent.DType;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Engine;
import dev.descent.internal.plan.Plan;
import dev.descent.internal.plan.ScratchDemand;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.solve.Allocator;
import dev.descent.internal.solve.Space;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;

/** One device's memory and arithmetic. Every method may be called from any thread. */
public interface Backend extends AutoCloseable {
  String description();

  /** Returns whether Java can read this back end's memory directly. */
  boolean isHost();

  /**
   * Returns zero-filled memory, aligned to at least 64 bytes and ready for use on any stream, which
   * is freed when {@code arena} closes.
   *
   * @throws dev.descent.OutOfDeviceMemoryException if it does not fit
   */
  MemorySegment allocate(long bytes, Arena arena);

  /** As {@link #allocate}, but in host memory that the device reads and writes in place. */
  default MemorySegment allocateOnHost(long bytes, Arena arena) {
    return allocate(bytes, arena);
  }

  /**
   * Checks that foreign memory is this device's and holds {@code bytes}, and returns exactly those
   * bytes with the same scope.
   */
  MemorySegment adopt(MemorySegment memory, long bytes);

  /** Waits for the device, then copies host memory (heap or native) to as much device memory. */
  void upload(MemorySegment host, MemorySegment device);

  /** Waits for the device, then copies device memory to as much host memory (heap or native). */
  void download(MemorySegment device, MemorySegment host);

  /**
   * Copies between equally long spans on this device, in stream order and without waiting. The
   * types are equal, or each one of F32, BF16 and F16; rounding is to nearest even.
   */
  void copy(Span source, Span target, long stream);

  /**
   * Sets a slot's weight to its master + factor × source, rounded to nearest even, in stream order
   * and without waiting. The source is F32. The buffer that completes the master is only read.
   */
  void addToMaster(float factor, Span source, Slot slot, long stream);

  /** Sets a span to zero, in stream order and without waiting. */
  void clear(Span target, long stream);

  /** Makes a plan ready to run. */
  Engine engine(Plan plan);

  /** Returns the {@link Engine#scratchBytes} of an engine for such parameters. */
  long scratchBytes(List<ScratchDemand> parameters);

  /** Returns the operations of one solve on vectors of {@code size} elements, F64 or F32. */
  Space<Span> solverSpace(DType type, long size, Allocator<Span> allocator);

  /** Waits for all work on every stream. */
  void synchronize();

  @Override
  void close();
}
