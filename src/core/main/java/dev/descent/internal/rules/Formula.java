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

  /** A rule that first needs to see the direction of its whole tensor. */
  interface WholeTensor extends Formula {
    /** Stores the new state, and returns the direction. A dry run of this precedes the update. */
    Floats direction(Element e);
  }
}
