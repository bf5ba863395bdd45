package dev.descent.internal.cpu.trace;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteOrder;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.VectorOperators;

/**
 * Floats that one thread's kernels work in. They are native, because an array cannot be aligned to
 * a cache line.
 */
public final class Scratch {
  /**
   * Larger than any offset into the scratch that a loop is given, so that masking an address gives
   * the start.
   */
  static final int ALIGNMENT = 4096;

  private final MemorySegment memory;

  public Scratch(int floats) {
    memory = Arena.ofAuto().allocate((long) floats * Float.BYTES, ALIGNMENT);
  }

  /** Returns the address of a float, counted from another's. */
  public static long at(long address, int index) {
    return address + (long) index * Float.BYTES;
  }

  /** Returns the address of the first float. It holds while this object is reachable. */
  public long address() {
    return memory.address();
  }

  public float get(int index) {
    return MemoryKind.EVERYTHING.get(JAVA_FLOAT_UNALIGNED, at(address(), index));
  }

  /** Returns the sum of one vector's lanes, and sets them to zero. */
  public float takeSum(int index) {
    long offset = at(0, index);
    FloatVector lanes =
        FloatVector.fromMemorySegment(Species.FLOATS, memory, offset, ByteOrder.nativeOrder());
    FloatVector.zero(Species.FLOATS).intoMemorySegment(memory, offset, ByteOrder.nativeOrder());
    return lanes.reduceLanes(VectorOperators.ADD);
  }

  public void set(int index, float value) {
    MemoryKind.EVERYTHING.set(JAVA_FLOAT_UNALIGNED, at(address(), index), value);
  }
}
