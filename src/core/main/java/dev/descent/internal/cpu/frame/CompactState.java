package dev.descent.internal.cpu.frame;

import static dev.descent.internal.cpu.trace.MemoryKind.NATIVE;
import static dev.descent.internal.plan.CompactCode.SHIFT_MASK;
import static dev.descent.internal.plan.CompactCode.SIGNED_LIMIT;
import static dev.descent.internal.plan.Layout.BLOCK;

import dev.descent.DType;
import dev.descent.internal.cpu.trace.Cell;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Ints;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.plan.CompactCode;

/**
 * A state in {@link CompactCode}, as the update loop sees it. A new value cannot be encoded until
 * its whole block is known, so it goes to the scratch, where {@link CompactKernel} takes over.
 */
final class CompactState implements StoredValue {
  private static final int SIGN = Integer.MIN_VALUE;

  private final Trace trace;
  private final int index;
  private final Floats value;

  /**
   * Reads a state.
   *
   * @param staged whether an earlier loop has decoded it into the scratch
   */
  CompactState(Cell codes, int index, boolean staged) {
    this.trace = codes.trace();
    this.index = index;
    value =
        staged
            ? trace.loadScratch(Workspace.staged(index))
            : decode(codes, 0, loadScale(trace, index));
  }

  static Ints loadScale(Trace trace, int index) {
    return trace.cell(Operand.SCALES + index, DType.I32, NATIVE, BLOCK).loadShared();
  }

  @Override
  public Floats value() {
    return value;
  }

  @Override
  public Write replace(Floats next, Guard guard) {
    guard.require(next);
    return selector -> trace.storeScratch(Workspace.staged(index), selector.of(next, value));
  }

  static Floats decode(Cell codes, int vector, Ints scale) {
    Ints code = codes.loadInts(vector);
    Ints base = scale.and(~SHIFT_MASK);
    if (codes.type() == DType.U8) {
      Ints zero = code.constant(0);
      return code.shiftLeft(scale).add(base).blend(zero, code.eq(zero)).asFloats();
    }
    Floats size = code.and(SIGNED_LIMIT).shiftLeft(scale).add(base).asFloats().sub(base.asFloats());
    return size.bits().or(code.and(SIGN)).asFloats();
  }
}
