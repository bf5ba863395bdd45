package dev.descent;

import dev.descent.internal.custom.Operation;
import java.util.stream.Stream;

/**
 * A number in the formula of {@link Rule#custom}. Each method records an operation and returns its
 * result. Nothing is computed until the optimizer steps.
 *
 * <p>A value that depends on the gradient, the weight or a state is computed in fp32, for each
 * element. Any other is computed in double, once in each step. Every operation gives the same bits
 * on the CPU and on CUDA.
 *
 * <p>A comparison gives 1 where it holds and 0 elsewhere, as it does for a NaN. Use it as a mask
 * with {@link #mul}, or as the condition of {@link #select}.
 */
public final class Value {
  private final CustomRule.Element element;
  private final int index;

  Value(CustomRule.Element element, int index) {
    this.element = element;
    this.index = index;
  }

  /** Returns this + other. */
  public Value add(Value other) {
    return apply(Operation.ADD, other);
  }

  /** As {@link #add(Value)}, with a constant. */
  public Value add(double other) {
    return add(element.constant(other));
  }

  /** Returns this − other. */
  public Value sub(Value other) {
    return apply(Operation.SUB, other);
  }

  /** As {@link #sub(Value)}, with a constant. */
  public Value sub(double other) {
    return sub(element.constant(other));
  }

  /** Returns this × other. */
  public Value mul(Value other) {
    return apply(Operation.MUL, other);
  }

  /** As {@link #mul(Value)}, with a constant. */
  public Value mul(double other) {
    return mul(element.constant(other));
  }

  /**
   * Returns this / other. An element's value is multiplied by the reciprocal of a divisor that
   * depends on no element, which is faster and may differ in the last bit.
   */
  public Value div(Value other) {
    return apply(Operation.DIV, other);
  }

  /** As {@link #div(Value)}, with a constant. */
  public Value div(double other) {
    return div(element.constant(other));
  }

  /** Returns −this. */
  public Value neg() {
    return apply(Operation.NEG);
  }

  /** Returns |this|. */
  public Value abs() {
    return apply(Operation.ABS);
  }

  /**
   * Returns this². As in the built-in rules, an element's value below 2⁻⁵⁶ in magnitude is first
   * raised to that, which keeps subnormal numbers out of a second moment. Here 0 stays 0. {@code
   * x.mul(x)} has no such floor.
   */
  public Value square() {
    return apply(Operation.SQUARE);
  }

  /** Returns √this. */
  public Value sqrt() {
    return apply(Operation.SQRT);
  }

  /** Returns −1, 0 or 1, or NaN for a NaN. */
  public Value sign() {
    return apply(Operation.SIGN);
  }

  /** Returns the smaller value, or NaN if either is NaN. */
  public Value min(Value other) {
    return apply(Operation.MIN, other);
  }

  /** As {@link #min(Value)}, with a constant. */
  public Value min(double other) {
    return min(element.constant(other));
  }

  /** Returns the larger value, or NaN if either is NaN. */
  public Value max(Value other) {
    return apply(Operation.MAX, other);
  }

  /** As {@link #max(Value)}, with a constant. */
  public Value max(double other) {
    return max(element.constant(other));
  }

  /** Returns this, raised to at least {@code low} and then lowered to at most {@code high}. */
  public Value clamp(Value low, Value high) {
    return max(low).min(high);
  }

  /** Returns e to the power of this. */
  public Value exp() {
    return apply(Operation.EXP);
  }

  /** Returns the natural logarithm. */
  public Value log() {
    return apply(Operation.LOG);
  }

  /**
   * Returns this to the power of other, as exp(other × log this). A negative base needs a whole
   * exponent. The result is rounded even where it should be a whole number.
   */
  public Value pow(Value other) {
    return apply(Operation.POW, other);
  }

  /**
   * As {@link #pow(Value)}, with a constant. The exponents ±0.5, ±1, ±2 and ±3 use {@link #sqrt},
   * {@link #square}, products and division, which are far faster and more accurate.
   */
  public Value pow(double other) {
    double size = Math.abs(other);
    if (size == 0.5 || size == 1 || size == 2 || size == 3) {
      Value power =
          size == 0.5 ? sqrt() : size == 1 ? this : size == 2 ? square() : mul(this).mul(this);
      return other < 0 ? element.constant(1).div(power) : power;
    }
    return pow(element.constant(other));
  }

  /** Returns 1 where this &lt; other, and 0 elsewhere. */
  public Value lt(Value other) {
    return apply(Operation.LT, other);
  }

  /** As {@link #lt(Value)}, with a constant. */
  public Value lt(double other) {
    return lt(element.constant(other));
  }

  /** Returns 1 where this ≤ other, and 0 elsewhere. */
  public Value le(Value other) {
    return apply(Operation.LE, other);
  }

  /** As {@link #le(Value)}, with a constant. */
  public Value le(double other) {
    return le(element.constant(other));
  }

  /** Returns 1 where this &gt; other, and 0 elsewhere. */
  public Value gt(Value other) {
    return element.own(other).lt(this);
  }

  /** As {@link #gt(Value)}, with a constant. */
  public Value gt(double other) {
    return gt(element.constant(other));
  }

  /** Returns 1 where this ≥ other, and 0 elsewhere. */
  public Value ge(Value other) {
    return element.own(other).le(this);
  }

  /** As {@link #ge(Value)}, with a constant. */
  public Value ge(double other) {
    return ge(element.constant(other));
  }

  /** Returns 1 where this equals other, and 0 elsewhere. */
  public Value eq(Value other) {
    return apply(Operation.EQ, other);
  }

  /** As {@link #eq(Value)}, with a constant. */
  public Value eq(double other) {
    return eq(element.constant(other));
  }

  /**
   * Returns {@code ifTrue} where this is not 0, and {@code ifFalse} elsewhere, as {@code
   * torch.where} does. Both are computed, and a NaN in the one that is not chosen does no harm.
   */
  public Value select(Value ifTrue, Value ifFalse) {
    return apply(Operation.SELECT, ifTrue, ifFalse);
  }

  CustomRule.Element element() {
    return element;
  }

  int index() {
    return index;
  }

  private Value apply(Operation operation, Value... others) {
    int[] operands =
        Stream.concat(Stream.of(this), Stream.of(others))
            .mapToInt(value -> element.own(value).index)
            .toArray();
    return new Value(element, element.graph().apply(operation, operands));
  }
}
