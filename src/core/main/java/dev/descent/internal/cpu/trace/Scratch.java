package dev.descent.internal.cpu.trace;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * Floats that one thread's kernels work in. They are native, because an array cannot be aligned to
 * a cache line.
 */
public final class Scratch {
  private final MemorySegment memory;

  public Scratch(int floats) {
    memory = Arena.ofAuto().allocate((long) floats * Float.BYTES, 64);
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

  public void set(int index, float value) {
    MemoryKind.EVERYTHING.set(JAVA_FLOAT_UNALIGNED, at(address(), index), value);
  }
}
