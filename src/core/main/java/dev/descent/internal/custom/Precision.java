package dev.descent.internal.custom;

/** The two IEEE formats: single for what depends on an element, and double for the rest. */
public enum Precision {
  SINGLE(Float.SIZE, 23, 127),
  DOUBLE(Double.SIZE, 52, 1023);

  public final int bits;
  public final int mantissaBits;
  final int bias;

  Precision(int bits, int mantissaBits, int bias) {
    this.bits = bits;
    this.mantissaBits = mantissaBits;
    this.bias = bias;
  }

  public long mantissaMask() {
    return (1L << mantissaBits) - 1;
  }

  /** Returns 2^mantissaBits, from which on every number is whole. */
  public double firstWithoutFraction() {
    return Math.scalb(1.0, mantissaBits);
  }

  /** Returns the bit pattern of the nearest number. */
  public long bitsOf(double value) {
    return this == DOUBLE
        ? Double.doubleToLongBits(value)
        : Integer.toUnsignedLong(Float.floatToIntBits((float) value));
  }
}
