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

/**
 * The part of an operand that one iteration of a loop covers. Types of 8 or 16 bits are held in int
 * lanes.
 */
public final class Cell {
  static final Code EVERYTHING = Code.staticField(MemoryKind.class, "EVERYTHING");
  static final Code ORDER = Code.callStatic(ByteOrder.class, ByteOrder.class, "nativeOrder");
  private static final Code SHORTS = Code.staticField(Species.class, "SHORTS");
  private static final Code BYTES = Code.staticField(Species.class, "BYTES");
  private static final Code SHORT_PAIRS = Code.staticField(Species.class, "SHORT_PAIRS");
  static final Code ONE_INT = Code.staticField(ValueLayout.class, "JAVA_INT_UNALIGNED");
  static final Code ONE_FLOAT = Code.staticField(ValueLayout.class, "JAVA_FLOAT_UNALIGNED");

  private final Trace trace;
  private final int operand;
  private final DType type;
  private final MemoryKind kind;
  private final int sharedBy;
  private final Code memory;
  private final Code start;

  /** Where each of the loop's ranges starts: an index in an array, or a byte offset. */
  private final Code[] origins;

  private boolean written;

  Cell(Trace trace, int operand, DType type, MemoryKind kind, int sharedBy) {
    if (trace.paired && sharedBy == 1 && type.bytes() > Short.BYTES) {
      throw new IllegalArgumentException("A paired loop cannot have an operand of " + type);
    }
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
    origins = new Code[trace.ranges];
    for (int i = 0; i < origins.length; i++) {
      Code skipped = perRange(Loop.COUNT).toLong().with(Code.of((long) i), CodeBuilder::lmul);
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

  /** Loads the iteration's {@code vector}-th vector of an F32 operand. */
  public Floats loadFloats(int vector) {
    return new Floats(trace, trace.loop.each(load(FloatVector.class, Trace.FLOATS, vector)));
  }

  /** Returns the shared I32 entry in every lane. */
  public Ints loadShared() {
    Code entry = memory.call(int.class, "get", ONE_INT, offset(0));
    return new Ints(trace, trace.loop.each(Trace.spread(entry)));
  }

  /**
   * Loads the iteration's {@code vector}-th vector of a 16- or 8-bit operand. All but U8 extend the
   * sign.
   */
  public Ints loadInts(int vector) {
    if (trace.paired) {
      Ints pairs = loadPairs(vector);
      int above = Integer.SIZE - bits();
      Ints even =
          type == DType.U8 ? pairs.and(0xff) : pairs.shiftLeft(above).shiftRightSigned(above);
      return Ints.pair(even, pairs.shiftRightSigned(bits()));
    }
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

  /** As {@link #loadInts} of a signed type, shifted left by the type's own width. */
  public Ints loadShifted(int vector) {
    if (!trace.paired) {
      return loadInts(vector).shiftLeft(bits());
    }
    Ints pairs = loadPairs(vector);
    Ints even = pairs.shiftLeft(Integer.SIZE - bits());
    return Ints.pair(
        type.bytes() == Short.BYTES ? even : even.shiftRightSigned(16), pairs.and(-1 << bits()));
  }

  public void store(Floats value) {
    storeVector(0, value.code());
  }

  /** Stores the low 16 or 8 bits of each lane. */
  public void store(Ints value) {
    storeUnsigned(0, trace.paired ? value.and((1 << bits()) - 1) : value);
  }

  /** Stores the second lowest 16 or 8 bits of each lane, where {@link #loadShifted} puts them. */
  public void storeShifted(Ints value) {
    if (!trace.paired) {
      store(value.shiftRight(bits()));
      return;
    }
    Ints even = value.even().shiftRight(bits());
    storePairs(
        0, type.bytes() == Short.BYTES ? even : even.and(0xff), value.odd().and(-1 << bits()));
  }

  /** Stores the iteration's {@code vector}-th vector, whose lanes have only 16 or 8 bits set. */
  public void storeUnsigned(int vector, Ints value) {
    if (trace.paired) {
      storePairs(vector, value.even(), value.odd().shiftLeft(bits()));
    } else if (type.bytes() == Short.BYTES) {
      storeVector(vector, convert(value.code(), "I2S", SHORTS, ShortVector.class));
    } else if (Species.BYTES_FIT) {
      storeVector(vector, convert(value.code(), "I2B", BYTES, ByteVector.class));
    } else {
      Code bytes = convert(value.code(), "I2B", BYTES, ByteVector.class);
      Code four =
          bytes.call(IntVector.class, "reinterpretAsInts").call(int.class, "lane", Code.of(0));
      write(memory.call(void.class, "set", ONE_INT, offset(vector), four));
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

  private int bits() {
    return Byte.SIZE * type.bytes();
  }

  /** Returns two neighbours in each lane, with the even one in the low bits. */
  private Ints loadPairs(int vector) {
    Code pairs =
        type.bytes() == Short.BYTES
            ? load(ShortVector.class, SHORT_PAIRS, vector)
                .call(IntVector.class, "reinterpretAsInts")
            : convert(
                load(ShortVector.class, SHORTS, vector),
                type == DType.U8 ? "ZERO_EXTEND_S2I" : "S2I",
                Trace.INTS,
                IntVector.class);
    return new Ints(trace, trace.loop.each(pairs));
  }

  private void storePairs(int vector, Ints low, Ints high) {
    Code pairs = low.or(high).code();
    storeVector(
        vector,
        type.bytes() == Short.BYTES
            ? pairs.call(ShortVector.class, "reinterpretAsShorts")
            : convert(pairs, "I2S", SHORTS, ShortVector.class));
  }

  private Code load(Class<?> vectors, Code species, int vector) {
    return kind == MemoryKind.ARRAY
        ? Code.callStatic(vectors, vectors, "fromArray", species, memory, index(vector))
        : Code.callStatic(
            vectors, vectors, "fromMemorySegment", species, memory, offset(vector), ORDER);
  }

  private void storeVector(int vector, Code value) {
    write(
        kind == MemoryKind.ARRAY
            ? value.call(void.class, "intoArray", memory, index(vector))
            : value.call(void.class, "intoMemorySegment", memory, offset(vector), ORDER));
  }

  private void write(Code statement) {
    written = true;
    trace.loop.run(statement);
  }

  private Code index(int vector) {
    Code within = Code.of(vector / origins.length * trace.width());
    Code origin = origins[vector % origins.length].with(within, CodeBuilder::iadd);
    return perRange(Loop.INDEX).with(origin, CodeBuilder::iadd);
  }

  private Code offset(int vector) {
    Code within = Code.of((long) (vector / origins.length) * trace.width() * type.bytes());
    Code origin = origins[vector % origins.length].with(within, CodeBuilder::ladd);
    Code elements = perRange(Loop.INDEX).toLong();
    if (sharedBy > 1) { // The loop may start among the elements that share an entry.
      elements =
          elements.with(start.with(Code.of(sharedBy - 1L), CodeBuilder::land), CodeBuilder::ladd);
    }
    return bytesOf(elements).with(origin, CodeBuilder::ladd);
  }

  private Code perRange(Code elements) {
    return elements.with(Code.of(Integer.numberOfTrailingZeros(trace.ranges)), CodeBuilder::iushr);
  }

  private Code bytesOf(Code elements) {
    return elements
        .with(Code.of(Integer.numberOfTrailingZeros(sharedBy)), CodeBuilder::lshr)
        .with(Code.of((long) type.bytes()), CodeBuilder::lmul);
  }
}
