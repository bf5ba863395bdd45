package dev.descent.internal.plan;

/**
 * One value that a rule may keep for each element.
 *
 * @param used whether the rule's options call for it. An unused one keeps its place in the list,
 *     since kernels number their states
 */
public record StateSpec(String name, Kind kind, double initial, boolean optional, boolean used) {
  /** What compact storage must know about a state. Mirrors {@code Kind} in compact.cuh. */
  public enum Kind {
    SIGNED,
    NON_NEGATIVE,
    /** Not negative, and never rounded to zero, since the step is divided by it. */
    DIVISOR
  }

  public static StateSpec signed(String name) {
    return new StateSpec(name, Kind.SIGNED, 0, false, true);
  }

  public static StateSpec nonNegative(String name) {
    return new StateSpec(name, Kind.NON_NEGATIVE, 0, false, true);
  }

  public static StateSpec divisor(String name) {
    return new StateSpec(name, Kind.DIVISOR, 0, false, true);
  }

  public StateSpec onlyIf(boolean used) {
    return new StateSpec(name, kind, initial, true, used);
  }

  public StateSpec startingAt(double initial) {
    return new StateSpec(name, kind, initial, optional, used);
  }

  /** Returns the name of the buffer that holds this state's block scales in compact storage. */
  public String scaleName() {
    return name + "Scale";
  }
}
