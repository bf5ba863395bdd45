package dev.descent.solve;

import java.util.Arrays;

/** The outcome of a run on an array, with the point that it found. */
public final class Result extends Outcome {
  private static final int PRINTED = 10;

  private final double[] x;

  Result(double[] x, Outcome of) {
    super(of.status(), of.value(), of.gradientNorm(), of.iterations(), of.evaluations());
    this.x = x;
  }

  /** Returns a copy of the lowest point that the solver accepted. */
  public double[] x() {
    return x.clone();
  }

  @Override
  public String toString() {
    return super.toString() + (x.length <= PRINTED ? "; x = " + Arrays.toString(x) : "");
  }
}
