package dev.descent.internal.plan;

/** The order of the doubles that {@code measureParameters} keeps for each parameter. */
public final class ParameterSquares {
  public static final int GRADIENT = 0;
  public static final int WEIGHT = 1;
  public static final int CHANGE = 2;

  /** How many of the doubles are sums of squares. They come first. */
  public static final int SUMS = 3;

  /** Above 0 if the latest step updated the parameter. */
  public static final int UPDATED = 3;

  public static final int WORDS = 4;

  private ParameterSquares() {}
}
