package dev.descent.internal.rules;

import dev.descent.internal.cpu.trace.Floats;

/**
 * The body of a rule's vector loop. It may branch on the rule's options, but not on a numeric
 * setting: those reach the loop as coefficients, and can change between steps.
 */
public interface Formula {
  /** Stores the new state, and returns what to subtract from the weight. */
  Floats update(Element e);

  /** A rule that first needs to see the direction of its whole tensor. */
  interface WholeTensor extends Formula {
    /** Stores the new state, and returns the direction. A dry run of this precedes the update. */
    Floats direction(Element e);
  }
}
