package dev.descent.internal.cpu.trace;

import java.util.HashSet;
import java.util.Set;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.Vector;
import org.jspecify.annotations.Nullable;

/**
 * Stands for a {@code FloatVector}: each method records the call of that name. There is no fused
 * multiply-add, so every machine and the CUDA kernels round alike.
 */
public final class Floats {
  private final Trace trace;
  private final Code code;

  /** The values whose NaN or infinity would propagate to this one, directly or through others. */
  private final Set<Floats> carried = new HashSet<>();

  Floats(Trace trace, Code code, Floats... carried) {
    this.trace = trace;
    this.code = code;
    for (Floats operand : carried) {
      this.carried.add(operand);
      this.carried.addAll(operand.carried);
    }
  }

  public Floats add(Floats other) {
    return arithmetic("add", other, this, other);
  }

  public Floats sub(Floats other) {
    return arithmetic("sub", other, this, other);
  }

  public Floats mul(Floats other) {
    return arithmetic("mul", other, this, other);
  }

  public Floats div(Floats other) {
    return arithmetic("div", other, this);
  }

  public Floats sqrt() {
    return arithmetic("sqrt", null, this);
  }

  public Floats neg() {
    return arithmetic("neg", null, this);
  }

  public Floats abs() {
    return arithmetic("abs", null, this);
  }

  /** Returns the greater of two values that are not both negative, whose bits order as they do. */
  public Floats maxOfPositive(Floats other) {
    return trace.isPlaceholder ? this : bits().max(other.bits()).asFloats();
  }

  /** Returns {@code other} in the lanes of the mask, and this elsewhere. */
  public Floats blend(Floats other, Mask mask) {
    return trace.isPlaceholder ? this : result(call("blend", other.argument(), mask.forFloats()));
  }

  /** Returns zero in place of subnormals. */
  public Floats flushed() {
    Mask subnormal = abs().lt(constant(Float.MIN_NORMAL));
    return result(call("blend", constant(0).argument(), subnormal.forFloats()), this);
  }

  public Mask lt(Floats other) {
    return Mask.compare(trace, code, "LT", other.code);
  }

  public Mask le(Floats other) {
    return Mask.compare(trace, code, "LE", other.code);
  }

  public Mask eq(Floats other) {
    return Mask.compare(trace, code, "EQ", other.code);
  }

  public Mask isNaN() {
    return Mask.compare(trace, code, "NE", code);
  }

  public Ints bits() {
    return new Ints(trace, trace.loop.each(code.call(IntVector.class, "reinterpretAsInts")));
  }

  /** Returns whether {@code source} is certain to be finite in the lanes in which this is. */
  public boolean impliesFinite(Floats source) {
    return carried.contains(source);
  }

  /** Returns a constant of the same trace. */
  public Floats constant(float value) {
    return trace.isPlaceholder ? this : trace.constant(value);
  }

  Code code() {
    return code;
  }

  Floats part(int index) {
    return new Floats(trace, code.part(index));
  }

  private Floats arithmetic(String method, @Nullable Floats other, Floats... carried) {
    if (trace.isPlaceholder) {
      return this;
    }
    return result(other == null ? call(method) : call(method, other.argument()), carried);
  }

  private Code argument() {
    return code.as(Vector.class);
  }

  private Code call(String method, Code... arguments) {
    return code.call(FloatVector.class, method, arguments);
  }

  private Floats result(Code value, Floats... carried) {
    return new Floats(trace, trace.loop.each(value), carried);
  }
}
