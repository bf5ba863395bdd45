package dev.descent.internal.cpu.trace;

import dev.descent.DType;
import dev.descent.internal.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** How a kernel reaches an operand. It is compiled for one kind in each. */
public enum MemoryKind {
  /** By address, through {@link #EVERYTHING}. The caller must keep the memory from being freed. */
  NATIVE,
  /** A {@code float[]} of F32, or a {@code short[]} of a 16-bit type. */
  ARRAY,
  /** Any other heap segment. It works, at whatever speed the JIT makes of it. */
  SEGMENT;

  /**
   * All native memory. As a constant, it lets the JIT drop the checks of class, owner and lifetime,
   * whose profiles the whole JVM shares: a confined arena in use anywhere else can otherwise send a
   * loop over a shared one back to the interpreter for seconds.
   */
  public static final MemorySegment EVERYTHING = MemorySegment.NULL.reinterpret(Long.MAX_VALUE);

  public static MemoryKind of(Span span) {
    if (span.memory().isNative()) {
      return NATIVE;
    }
    Object array = span.memory().heapBase().orElse(null);
    boolean matches =
        span.type() == DType.F32 ? array instanceof float[] : array instanceof short[];
    return matches ? ARRAY : SEGMENT;
  }

  /** Returns new memory of this kind. */
  public Span newTile(DType type, int size) {
    if (this == NATIVE) {
      return Span.allocate(Arena.ofAuto(), type, size);
    }
    if (this == SEGMENT) {
      return new Span(MemorySegment.ofArray(new byte[size * type.bytes()]), type);
    }
    boolean wide = type == DType.F32;
    return new Span(
        wide ? MemorySegment.ofArray(new float[size]) : MemorySegment.ofArray(new short[size]),
        type);
  }
}
