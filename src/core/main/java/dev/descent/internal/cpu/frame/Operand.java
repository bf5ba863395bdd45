package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.plan.RuleSpec;

/** Where each of a tensor's buffers lies in {@link Operands}. */
public final class Operand {
  public static final int GRADIENT = Operands.GRADIENT;
  public static final int WEIGHT = 1;

  /** The residual, correction or master. */
  public static final int EXTRA = 2;

  public static final int AVERAGE = 3;

  /** A whole-tensor rule's work array, in fp32. */
  public static final int WORK = 4;

  /** The first state; the others follow. */
  public static final int STATE = 5;

  /** The first state's block scales; the others follow. */
  public static final int SCALES = STATE + RuleSpec.MAX_STATES;

  private Operand() {}
}
