package dev.descent.internal.custom;

/**
 * What a {@link Node} computes. Saved formulas hold the names of those that a user can record, so
 * these must not change.
 */
public enum Operation {
  GRADIENT(0),
  WEIGHT(0),
  STATE(0),
  STEP(0),
  LEARNING_RATE(0),
  SETTING(0),
  CONSTANT(0),
  ADD(2),
  SUB(2),
  MUL(2),
  DIV(2),
  NEG(1),
  ABS(1),
  SQRT(1),

  // Lowering replaces these, so no back end sees them.
  SQUARE(1),
  SIGN(1),
  MIN(2),
  MAX(2),
  LT(2),
  LE(2),
  EQ(2),
  SELECT(3),
  EXP(1),
  LOG(1),
  POW(2),

  // Only Lowering makes these.
  /** Of the operands a, b, x and y: x if a &lt; b, and otherwise y. */
  IF_LT(4),
  IF_LE(4),
  IF_EQ(4),
  /** The number whose biased exponent is the operand's lowest bits, and whose mantissa is 0. */
  BITS_TO_EXPONENT(1),
  /** 2^m plus a positive operand's biased exponent, where m is the number of mantissa bits. */
  EXPONENT(1),
  /** A normal operand's magnitude, scaled by a power of two to at least 1 and below 2. */
  MANTISSA(1);

  final int arity;

  Operation(int arity) {
    this.arity = arity;
  }

  boolean canBeRecorded() {
    return compareTo(IF_LT) < 0;
  }

  /** Computes an operation that remains after lowering, in double. Unused operands are ignored. */
  double apply(double a, double b, double x, double y) {
    long bits = Double.doubleToRawLongBits(a);
    Precision format = Precision.DOUBLE;
    return switch (this) {
      case ADD -> a + b;
      case SUB -> a - b;
      case MUL -> a * b;
      case DIV -> a / b;
      case NEG -> -a;
      case ABS -> Math.abs(a);
      case SQRT -> Math.sqrt(a);
      case IF_LT -> a < b ? x : y;
      case IF_LE -> a <= b ? x : y;
      case IF_EQ -> a == b ? x : y;
      case BITS_TO_EXPONENT -> Double.longBitsToDouble(bits << format.mantissaBits);
      case EXPONENT ->
          Double.longBitsToDouble(
              (bits >>> format.mantissaBits) | format.bitsOf(format.firstWithoutFraction()));
      case MANTISSA -> Double.longBitsToDouble((bits & format.mantissaMask()) | format.bitsOf(1));
      default -> throw new IllegalStateException(this + " is not arithmetic that a back end runs");
    };
  }
}
