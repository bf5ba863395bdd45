package dev.descent.internal.settings;

/** Range checks for settings. Steps compute in fp32, so a setting must be finite there too. */
public final class Require {
  private Require() {}

  public static void basics(double learningRate, double weightDecay) {
    nonNegative("learningRate", learningRate);
    nonNegative("weightDecay", weightDecay);
  }

  public static void betas(double beta1, double beta2) {
    belowOne("beta1", beta1);
    belowOne("beta2", beta2);
  }

  public static void decoupledIfCautious(boolean decoupled, boolean cautious) {
    if (cautious && !decoupled) {
      throw new IllegalArgumentException("cautiousDecay needs decoupledWeightDecay");
    }
  }

  public static void finite(String name, double value) {
    that(Float.isFinite((float) value), name, value, "finite");
  }

  public static void nonNegative(String name, double value) {
    that(value >= 0 && value <= Float.MAX_VALUE, name, value, "finite and at least 0");
  }

  public static void positive(String name, double value) {
    that((float) value > 0 && value <= Float.MAX_VALUE, name, value, "finite and above 0");
  }

  public static void fraction(String name, double value) {
    that(value >= 0 && value <= 1, name, value, "from 0 to 1");
  }

  public static void belowOne(String name, double value) {
    that(value >= 0 && value < 1, name, value, "at least 0 and below 1");
  }

  public static void between(String name, long value, long lowest, long highest) {
    if (value < lowest || value > highest) {
      throw refuse(name, value, "from " + lowest + " to " + highest);
    }
  }

  public static void that(boolean holds, String name, Number value, String right) {
    if (!holds) {
      throw refuse(name, value, right);
    }
  }

  /** Returns the error for a parameter that cannot be trained as it was given. */
  public static IllegalArgumentException invalidParameter(String name, String reason) {
    return new IllegalArgumentException("Parameter '" + name + "': " + reason);
  }

  private static IllegalArgumentException refuse(String name, Number value, String right) {
    return new IllegalArgumentException(name + " is " + value + "; it must be " + right);
  }
}
