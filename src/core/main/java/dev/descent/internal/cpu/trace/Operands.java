package dev.descent.internal.cpu.trace;

import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** What a kernel needs to know about one tensor. Generated code reads the fields directly. */
public final class Operands {
  /** The operand that is indexed by {@code gradientStart}. */
  public static final int GRADIENT = 0;

  /** The most operands of any kernel. */
  public static final int COUNT = 11;

  /** What {@link #noise} grows by from one element to the next: 2³² over the golden ratio. */
  public static final int NOISE_STRIDE = 0x9e3779b9;

  /** Where each operand starts in its segment and its array, in bytes. */
  final long[] offsets = new long[COUNT];

  final MemorySegment[] segments = new MemorySegment[COUNT];
  final @Nullable Object[] arrays = new Object[COUNT];

  /** Shared among the tensors that are at the same step of the same rule. */
  public float[] coefficients = new float[0];

  /** The one coefficient that is the tensor's own. */
  public float factor = 1;

  /** The rounding noise of element 0 in this step. */
  public int noise;

  /** The elements at the end of a call that only fill its last stride. */
  public int padding;

  public Operands() {
    Arrays.fill(segments, MemoryKind.EVERYTHING);
  }

  /** Points an operand at memory. Native memory is not kept alive by this. */
  public void place(int operand, Span span) {
    MemorySegment memory = span.memory();
    MemoryKind kind = MemoryKind.of(span);
    arrays[operand] = kind == MemoryKind.ARRAY ? memory.heapBase().orElseThrow() : null;
    offsets[operand] = kind == MemoryKind.SEGMENT ? 0 : memory.address();
    segments[operand] = kind == MemoryKind.SEGMENT ? memory : MemoryKind.EVERYTHING;
  }

  /** Becomes a copy of other operands, with one native operand at another address. */
  public Operands copyOf(Operands other, int operand, long address) {
    System.arraycopy(other.offsets, 0, offsets, 0, COUNT);
    System.arraycopy(other.segments, 0, segments, 0, COUNT);
    System.arraycopy(other.arrays, 0, arrays, 0, COUNT);
    coefficients = other.coefficients;
    factor = other.factor;
    noise = other.noise;
    offsets[operand] = address;
    return this;
  }

  /** Points a native operand at another address. */
  public void move(int operand, long address) {
    offsets[operand] = address;
  }

  /** Lets go of an operand's array. */
  public void clear(int operand) {
    arrays[operand] = null;
    segments[operand] = MemoryKind.EVERYTHING;
  }

  public long offset(int operand) {
    return offsets[operand];
  }

  /**
   * Copies elements of one operand. Each kind of memory has its own call, so that the JIT's profile
   * of one does not slow another.
   */
  public void copy(Access access, long from, Operands target, long to, int count) {
    int operand = access.operand();
    long source = offsets[operand] + access.bytesOf(from);
    long destination = target.offsets[operand] + access.bytesOf(to);
    long bytes = access.bytesOf(count);
    if (access.kind() == MemoryKind.NATIVE) {
      MemorySegment.copy(MemoryKind.EVERYTHING, source, MemoryKind.EVERYTHING, destination, bytes);
    } else if (access.kind() == MemoryKind.ARRAY) {
      int size = access.type().bytes();
      System.arraycopy(
          arrays[operand],
          (int) (source / size),
          target.arrays[operand],
          (int) (destination / size),
          count);
    } else {
      MemorySegment.copy(segments[operand], source, target.segments[operand], destination, bytes);
    }
  }
}
