package dev.descent.internal.plan;

import dev.descent.Storage;

/**
 * One value that a rule may keep for each element. {@code Kind} in terms.cuh mirrors it.
 *
 * @param isSigned whether it can be negative
 * @param narrowest the smallest storage that holds it safely
 * @param used whether the rule's options call for it. An unused one keeps its place in the list,
 *     since kernels number their states
 */
public record StateSpec(
    String name,
    boolean isSigned,
    Storage narrowest,
    double initial,
    boolean optional,
    boolean used) {
  public static StateSpec signed(String name) {
    return new StateSpec(name, true, Storage.COMPACT, 0, false, true);
  }

  public static StateSpec unsigned(String name) {
    return new StateSpec(name, false, Storage.COMPACT, 0, false, true);
  }

  /** Returns a state that is kept in {@code storage} whenever the parameter's is smaller. */
  public StateSpec atLeast(Storage storage) {
    return new StateSpec(name, isSigned, storage, initial, optional, used);
  }

  public StateSpec onlyIf(boolean used) {
    return new StateSpec(name, isSigned, narrowest, initial, true, used);
  }

  public StateSpec startingAt(double initial) {
    return new StateSpec(name, isSigned, narrowest, initial, optional, used);
  }

  /** Returns the name of the buffer that holds this state's block scales in compact storage. */
  public String scaleName() {
    return name + "Scale";
  }
}
