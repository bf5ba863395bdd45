package dev.descent.internal.plan;

import dev.descent.Storage;
import java.util.List;

/**
 * Values that a rule may keep for a tensor. {@code StateKind} in terms.cuh mirrors it.
 *
 * @param isSigned whether it can be negative
 * @param narrowest the smallest storage that holds it safely
 * @param startsAtWeight whether the first step sets it to the weight that it finds, even where the
 *     guard then holds the element back
 * @param used whether the rule's options call for it. An unused one keeps its place in the list,
 *     since kernels number their states
 * @param extent what it has one value for
 */
public record StateSpec(
    String name,
    boolean isSigned,
    Storage narrowest,
    double initial,
    boolean startsAtWeight,
    boolean optional,
    boolean used,
    Extent extent) {
  public static StateSpec signed(String name) {
    return new StateSpec(name, true, Storage.COMPACT, 0, false, false, true, Extent.ELEMENTS);
  }

  public static StateSpec unsigned(String name) {
    return new StateSpec(name, false, Storage.COMPACT, 0, false, false, true, Extent.ELEMENTS);
  }

  /** Returns a state that is kept in {@code storage} whenever the parameter's is smaller. */
  public StateSpec atLeast(Storage storage) {
    return new StateSpec(name, isSigned, storage, initial, startsAtWeight, optional, used, extent);
  }

  public StateSpec onlyIf(boolean used) {
    return new StateSpec(name, isSigned, narrowest, initial, startsAtWeight, true, used, extent);
  }

  public StateSpec startingAt(double initial) {
    return new StateSpec(
        name, isSigned, narrowest, initial, startsAtWeight, optional, used, extent);
  }

  /** Returns an fp32 state that starts as a copy of the weight. */
  public StateSpec startingAtWeight() {
    return new StateSpec(name, isSigned, Storage.FULL, initial, true, optional, used, extent);
  }

  /**
   * Returns an fp32 state whose size follows the tensor's shape, and which the rule updates itself.
   * It must come after the rule's states for each element.
   */
  public StateSpec oneFor(Extent extent) {
    return new StateSpec(
        name, isSigned, Storage.FULL, initial, startsAtWeight, optional, used, extent);
  }

  public boolean isPerElement() {
    return extent == Extent.ELEMENTS;
  }

  /** Returns whether a tensor of a given shape has this state. */
  public boolean isKeptFor(List<Long> shape) {
    return used && extent.appliesTo(shape);
  }

  /** Returns the name of the buffer that holds this state's block scales in compact storage. */
  public String scaleName() {
    return name + "Scale";
  }
}
