package dev.descent.internal.cpu.trace;

import java.util.List;
import java.util.stream.Stream;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.Vector;
import jdk.incubator.vector.VectorOperators;

/** Stands for an {@code IntVector}: each method records the operation of that name. */
public final class Ints {
  private final Trace trace;
  private final Code code;

  Ints(Trace trace, Code code) {
    this.trace = trace;
    this.code = code;
  }

  public Ints add(Ints other) {
    return lanewise("ADD", other.argument());
  }

  public Ints add(int value) {
    return add(constant(value));
  }

  public Ints sub(Ints other) {
    return lanewise("SUB", other.argument());
  }

  public Ints and(Ints other) {
    return lanewise("AND", other.argument());
  }

  public Ints and(int value) {
    return and(constant(value));
  }

  public Ints or(Ints other) {
    return lanewise("OR", other.argument());
  }

  public Ints xor(Ints other) {
    return lanewise("XOR", other.argument());
  }

  public Ints max(Ints other) {
    return lanewise("MAX", other.argument());
  }

  public Ints min(Ints other) {
    return lanewise("MIN", other.argument());
  }

  public Ints shiftLeft(int bits) {
    return lanewise("LSHL", Code.of(bits));
  }

  /** Shifts by the low five bits of each lane of {@code bits}. */
  public Ints shiftLeft(Ints bits) {
    return lanewise("LSHL", bits.argument());
  }

  /** Shifts zeros in. */
  public Ints shiftRight(int bits) {
    return lanewise("LSHR", Code.of(bits));
  }

  public Ints shiftRightSigned(int bits) {
    return lanewise("ASHR", Code.of(bits));
  }

  /** Shifts by the low five bits of each lane of {@code bits}. */
  public Ints shiftRightSigned(Ints bits) {
    return lanewise("ASHR", bits.argument());
  }

  /** Shifts only the lanes of the mask. */
  public Ints shiftRightSigned(int bits, Mask mask) {
    return lanewise("ASHR", constant(bits).argument(), mask.forInts());
  }

  /** Returns {@code other} in the lanes of the mask, and this elsewhere. */
  public Ints blend(Ints other, Mask mask) {
    return result(code.call(IntVector.class, "blend", other.argument(), mask.forInts()));
  }

  public Mask eq(Ints other) {
    return Mask.compare(trace, code, "EQ", other.code);
  }

  public Mask lt(int value) {
    return Mask.compare(trace, code, "LT", constant(value).code);
  }

  public Mask gt(int value) {
    return Mask.compare(trace, code, "GT", constant(value).code);
  }

  /** Returns the floats that have these bits. */
  public Floats asFloats() {
    return new Floats(trace, trace.loop.each(code.call(FloatVector.class, "reinterpretAsFloats")));
  }

  /** Returns the floats that have these values. */
  public Floats toFloats() {
    Code converted = Cell.convert(code, "I2F", Trace.FLOATS, FloatVector.class);
    return new Floats(trace, trace.loop.each(converted));
  }

  /** Returns a constant of the same trace. */
  public Ints constant(int value) {
    return trace.constant(value);
  }

  Code code() {
    return code;
  }

  static Ints pair(Ints even, Ints odd) {
    return new Ints(even.trace, Code.ofParts(List.of(even.code, odd.code)));
  }

  Ints even() {
    return new Ints(trace, code.part(0));
  }

  Ints odd() {
    return new Ints(trace, code.part(1));
  }

  Code reduce(String operator) {
    return code.call(int.class, "reduceLanes", Code.staticField(VectorOperators.class, operator));
  }

  private Code argument() {
    return code.as(Vector.class);
  }

  private Ints lanewise(String operator, Code... arguments) {
    Code binary =
        Code.staticField(VectorOperators.class, operator).as(VectorOperators.Binary.class);
    Code[] all = Stream.concat(Stream.of(binary), Stream.of(arguments)).toArray(Code[]::new);
    return result(code.call(IntVector.class, "lanewise", all));
  }

  private Ints result(Code value) {
    return new Ints(trace, trace.loop.each(value));
  }
}
