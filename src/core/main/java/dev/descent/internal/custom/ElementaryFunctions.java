package dev.descent.internal.custom;

import static dev.descent.internal.custom.Operation.ABS;
import static dev.descent.internal.custom.Operation.ADD;
import static dev.descent.internal.custom.Operation.BITS_TO_EXPONENT;
import static dev.descent.internal.custom.Operation.DIV;
import static dev.descent.internal.custom.Operation.EXPONENT;
import static dev.descent.internal.custom.Operation.IF_EQ;
import static dev.descent.internal.custom.Operation.IF_LT;
import static dev.descent.internal.custom.Operation.MANTISSA;
import static dev.descent.internal.custom.Operation.MUL;
import static dev.descent.internal.custom.Operation.SUB;

import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;

/**
 * The exponential, the logarithm and the power, as series in basic arithmetic. Java's and CUDA's
 * own versions round differently.
 */
record ElementaryFunctions(Lowering code) {
  /** ln 2 to 16 bits, so that its product with any exponent is exact. */
  private static final double LN2_HIGH = 0x1.62e4p-1;

  private static final double LN2_LOW = 1.4286068203094173e-6;

  /** eˣ = 2ᵏeʳ, with k the whole number nearest to x / ln 2, and Taylor's series for eʳ. */
  int exp(int x) {
    Precision format = code.precisionOf(x);
    // Beyond this the result is 0 or infinite anyway.
    double limit = Math.ceil((format.bias + format.mantissaBits + 2) * Math.log(2));
    int low = constant(-limit);
    int high = constant(limit);
    int clamped = code.choose(IF_LT, x, low, low, code.choose(IF_LT, high, x, high, x));
    int k = round(times(clamped, 1 / StrictMath.log(2)));
    int r = code.apply(SUB, code.apply(SUB, clamped, times(k, LN2_HIGH)), times(k, LN2_LOW));
    int series = polynomial(r, format == Precision.SINGLE ? 7 : 13, n -> 1 / factorial(n));
    // 2ᵏ itself may be out of range, so it is applied in two halves.
    int half = round(times(k, 0.5));
    return code.apply(
        MUL, code.apply(MUL, series, powerOfTwo(half)), powerOfTwo(code.apply(SUB, k, half)));
  }

  /** ln(2ᵏm) = k ln 2 + 2 atanh s, with m from √½ to √2, and s = (m − 1) / (m + 1). */
  int log(int x) {
    Precision format = code.precisionOf(x);
    int leastNormal = constant(Math.scalb(1.0, 1 - format.bias));
    int normal = code.choose(IF_LT, x, leastNormal, times(x, format.firstWithoutFraction()), x);
    double offset = format.firstWithoutFraction() + format.bias;
    int offsets =
        code.choose(
            IF_LT, x, leastNormal, constant(offset + format.mantissaBits), constant(offset));
    int exponent = code.apply(SUB, code.apply(EXPONENT, normal), offsets);
    int mantissa = code.apply(MANTISSA, normal);
    int rootOfTwo = constant(Math.sqrt(2));
    int m = code.choose(IF_LT, rootOfTwo, mantissa, times(mantissa, 0.5), mantissa);
    int k = code.choose(IF_LT, rootOfTwo, mantissa, plus(exponent, 1), exponent);
    int s = code.apply(DIV, plus(m, -1), plus(m, 1));
    int series =
        polynomial(
            code.apply(MUL, s, s), format == Precision.SINGLE ? 4 : 10, n -> 2.0 / (2 * n + 1));
    int small = code.apply(ADD, code.apply(MUL, s, series), times(k, LN2_LOW));
    int ofFinite = code.apply(ADD, times(k, LN2_HIGH), small);
    int ofPositive = code.choose(IF_LT, x, constant(Double.POSITIVE_INFINITY), ofFinite, x);
    int ofOthers =
        code.choose(IF_EQ, x, code.zero, constant(Double.NEGATIVE_INFINITY), constant(Double.NaN));
    return code.choose(IF_LT, code.zero, x, ofPositive, ofOthers);
  }

  /** aᵇ = ±exp(b ln |a|). A negative a needs a whole b, and a⁰ is 1. */
  int pow(int a, int b) {
    int size = exp(code.apply(MUL, b, log(code.apply(ABS, a))));
    int signIfWhole = ifWhole(times(b, 0.5), code.one, constant(-1));
    int sign = ifWhole(b, signIfWhole, constant(Double.NaN));
    int power = code.choose(IF_LT, a, code.zero, code.apply(MUL, sign, size), size);
    return code.choose(IF_EQ, b, code.zero, code.one, power);
  }

  private int ifWhole(int value, int x, int y) {
    double whole = code.precisionOf(value).firstWithoutFraction();
    int size = code.apply(ABS, value);
    int rounded = code.choose(IF_LT, size, constant(whole), plus(plus(size, whole), -whole), size);
    return code.choose(IF_EQ, rounded, size, x, y);
  }

  /** Rounds a small number to a whole one, through a sum that has no bits left for a fraction. */
  private int round(int x) {
    double large = 1.5 * code.precisionOf(x).firstWithoutFraction();
    return plus(plus(x, large), -large);
  }

  /** The sum leaves the biased exponent in its lowest bits. */
  private int powerOfTwo(int k) {
    Precision format = code.precisionOf(k);
    return code.apply(BITS_TO_EXPONENT, plus(k, format.firstWithoutFraction() + format.bias));
  }

  /** Horner's scheme. */
  private int polynomial(int x, int degree, IntToDoubleFunction coefficient) {
    int sum = constant(coefficient.applyAsDouble(degree));
    for (int n = degree - 1; n >= 0; n--) {
      sum = plus(code.apply(MUL, sum, x), coefficient.applyAsDouble(n));
    }
    return sum;
  }

  private static double factorial(int n) {
    return IntStream.rangeClosed(1, n).asDoubleStream().reduce(1, (product, k) -> product * k);
  }

  private int plus(int x, double number) {
    return code.apply(ADD, x, constant(number));
  }

  private int times(int x, double number) {
    return code.apply(MUL, x, constant(number));
  }

  private int constant(double number) {
    return code.nodes.constant(number);
  }
}
