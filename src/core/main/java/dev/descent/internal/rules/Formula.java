package dev.descent.internal.rules;

import dev.descent.internal.cpu.trace.Floats;
import java.util.OptionalDouble;

/**
 * The body of a rule's vector loop. It may branch on the rule's options, but not on a numeric
 * setting: those reach the loop as coefficients, and can change between steps.
 */
public interface Formula {
  /** Stores the new state, and returns what to subtract from the weight. */
  Floats update(Element e);

  /** A rule that keeps an average of its iterates, and whose coefficients may use past rates. */
  interface Averaging extends Formula {
    /** Returns the state from which the average follows. */
    String averageState();

    /** Returns k if the average is θ + k × that state, or nothing if the state is the average. */
    OptionalDouble offsetFactor();
  }

  /** Returns whether a loop with two copies of it would be too long for the JIT to inline. */
  default boolean isLong() {
    return false;
  }

  default WorkSource work() {
    return WorkSource.NONE;
  }

  /**
   * Where a whole-tensor rule's work array comes from. It has one value for each element, and each
   * back end has a {@code WorkArray} that makes it.
   */
  enum WorkSource {
    NONE,
    /** The dry run leaves its direction there, which is transformed before the update reads it. */
    FROM_DIRECTION,
    /** It is made from the squared gradient before the dry run, and both passes read it. */
    FROM_GRADIENT_SQUARES
  }

  /**
   * A rule whose step for one element depends on the rest of the tensor. A dry run of {@link
   * #direction} precedes the update. It stores no state, and leaves out the non-finite elements.
   */
  interface WholeTensor extends Formula {
    /** Stores the new state, and returns the direction. */
    Floats direction(Element e);

    /** Returns one number for the update, from the sums of squares that the dry run took. */
    default double tensorFactor(double directionSquares, double weightSquares, long size) {
      return 1;
    }
  }
}
