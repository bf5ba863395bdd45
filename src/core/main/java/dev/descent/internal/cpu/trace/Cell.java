package dev.descent.internal.cpu.trace;

import dev.descent.DType;
import java.lang.classfile.CodeBuilder;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import jdk.incubator.vector.ByteVector;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.ShortVector;
import jdk.incubator.vector.Vector;
import jdk.incubator.vector.VectorOperators;

/** The part of an operand that one turn of a loop covers. Narrow types travel as ints. */
public final class Cell {
  static final Code EVERYTHING = Code.staticField(MemoryKind.class, "EVERYTHING");
  static final Code ORDER = Code.callStatic(ByteOrder.class, ByteOrder.class, "nativeOrder");
  private static final Code SHORTS = Code.staticField(Species.class, "SHORTS");
  private static final Code BYTES = Code.staticField(Species.class, "BYTES");
  private static final Code ONE_INT = Code.staticField(ValueLayout.class, "JAVA_INT_UNALIGNED");
  static final Code ONE_FLOAT = Code.staticField(ValueLayout.class, "JAVA_FLOAT_UNALIGNED");

  private final Trace trace;
  private final int operand;
  private final DType type;
  private final MemoryKind kind;
  private final int sharedBy;
  private final Code memory;
  private final Code start;

  /** Where each of the loop's stretches starts: an index in an array, or a byte offset. */
  private final Code[] origins;

  private boolean written;

  Cell(Trace trace, int operand, DType type, MemoryKind kind, int sharedBy) {
    this.trace = trace;
    this.operand = operand;
    this.type = type;
    this.kind = kind;
    this.sharedBy = sharedBy;
    Code index = Code.of(operand);
    start = operand == Operands.GRADIENT ? Loop.GRADIENT_START : Loop.START;
    Code first =
        Loop.OPERANDS.field("offsets").element(index).with(bytesOf(start), CodeBuilder::ladd);
    if (kind == MemoryKind.ARRAY) {
      Class<?> arrayType = type == DType.F32 ? float[].class : short[].class;
      memory = trace.loop.once(Loop.OPERANDS.field("arrays").element(index).cast(arrayType));
    } else {
      memory =
          kind == MemoryKind.NATIVE
              ? EVERYTHING
              : trace.loop.once(Loop.OPERANDS.field("segments").element(index));
    }
    origins = new Code[trace.stretches];
    for (int i = 0; i < origins.length; i++) {
      Code skipped = perStretch(Loop.COUNT).toLong().with(Code.of((long) i), CodeBuilder::lmul);
      Code origin = first.with(bytesOf(skipped), CodeBuilder::ladd);
      origins[i] =
          trace.loop.once(
              kind == MemoryKind.ARRAY
                  ? origin.with(Code.of((long) type.bytes()), CodeBuilder::ldiv).toInt()
                  : bounded(origin));
    }
  }

  public Trace trace() {
    return trace;
  }

  public DType type() {
    return type;
  }

  /** Loads the turn's {@code vector}-th vector of an F32 operand. */
  public Floats loadFloats(int vector) {
    return new Floats(trace, trace.loop.each(load(FloatVector.class, Trace.FLOATS, vector)));
  }

  /** Returns the shared F32 entry in every lane. */
  public Floats loadShared() {
    Code entry = memory.call(float.class, "get", ONE_FLOAT, offset(0));
    return new Floats(trace, trace.loop.each(Trace.spread(entry)));
  }

  /**
   * Loads the turn's {@code vector}-th vector of a 16- or 8-bit operand. All but U8 extend the
   * sign.
   */
  public Ints loadInts(int vector) {
    Code narrow;
    if (type.bytes() == Short.BYTES) {
      narrow = load(ShortVector.class, SHORTS, vector);
    } else if (Species.BYTES_FIT) {
      narrow = load(ByteVector.class, BYTES, vector);
    } else {
      Code four = memory.call(int.class, "get", ONE_INT, offset(vector));
      narrow = Trace.spread(four).call(ByteVector.class, "reinterpretAsBytes");
    }
    String conversion =
        type.bytes() == Short.BYTES ? "S2I" : type == DType.U8 ? "ZERO_EXTEND_B2I" : "B2I";
    return new Ints(
        trace, trace.loop.each(convert(narrow, conversion, Trace.INTS, IntVector.class)));
  }

  public void store(Floats value) {
    storeVector(value.code());
  }

  /** Sets the shared F32 entry to a value that is the same in every lane. */
  public void storeShared(Floats value) {
    write(memory.call(void.class, "set", ONE_FLOAT, offset(0), value.firstLane()));
  }

  /** Stores the low 16 or 8 bits of each lane. */
  public void store(Ints value) {
    if (type.bytes() == Short.BYTES) {
      storeVector(convert(value.code(), "I2S", SHORTS, ShortVector.class));
      return;
    }
    Code bytes = convert(value.code(), "I2B", BYTES, ByteVector.class);
    if (Species.BYTES_FIT) {
      storeVector(bytes);
    } else {
      Code four =
          bytes.call(IntVector.class, "reinterpretAsInts").call(int.class, "lane", Code.of(0));
      write(memory.call(void.class, "set", ONE_INT, offset(0), four));
    }
  }

  Access access() {
    return new Access(operand, kind, type, sharedBy, written);
  }

  /** Changes no real address, but shows the JIT that its range checks cannot fail. */
  static Code bounded(Code address) {
    return address.with(Code.of(Long.MAX_VALUE >> 2), CodeBuilder::land);
  }

  static Code convert(Code vector, String conversion, Code species, Class<?> result) {
    Code operator = Code.staticField(VectorOperators.class, conversion);
    return vector.call(Vector.class, "convertShape", operator, species, Code.of(0)).cast(result);
  }

  private Code load(Class<?> vectors, Code species, int vector) {
    return kind == MemoryKind.ARRAY
        ? Code.callStatic(vectors, vectors, "fromArray", species, memory, index(vector))
        : Code.callStatic(
            vectors, vectors, "fromMemorySegment", species, memory, offset(vector), ORDER);
  }

  private void storeVector(Code vector) {
    write(
        kind == MemoryKind.ARRAY
            ? vector.call(void.class, "intoArray", memory, index(0))
            : vector.call(void.class, "intoMemorySegment", memory, offset(0), ORDER));
  }

  private void write(Code statement) {
    written = true;
    trace.loop.run(statement);
  }

  private Code index(int vector) {
    Code within = Code.of(vector / origins.length * Species.LANES);
    Code origin = origins[vector % origins.length].with(within, CodeBuilder::iadd);
    return perStretch(Loop.INDEX).with(origin, CodeBuilder::iadd);
  }

  private Code offset(int vector) {
    Code within = Code.of((long) (vector / origins.length) * Species.LANES * type.bytes());
    Code origin = origins[vector % origins.length].with(within, CodeBuilder::ladd);
    Code elements = perStretch(Loop.INDEX).toLong();
    if (sharedBy > 1) { // The loop may start among the elements that share an entry.
      elements =
          elements.with(start.with(Code.of(sharedBy - 1L), CodeBuilder::land), CodeBuilder::ladd);
    }
    return bytesOf(elements).with(origin, CodeBuilder::ladd);
  }

  private Code perStretch(Code elements) {
    return elements.with(
        Code.of(Integer.numberOfTrailingZeros(trace.stretches)), CodeBuilder::iushr);
  }

  private Code bytesOf(Code elements) {
    return elements
        .with(Code.of(Integer.numberOfTrailingZeros(sharedBy)), CodeBuilder::lshr)
        .with(Code.of((long) type.bytes()), CodeBuilder::lmul);
  }
}
