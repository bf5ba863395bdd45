package dev.descent.internal.cpu.frame;

import static dev.descent.internal.cpu.trace.MemoryKind.NATIVE;
import static dev.descent.internal.plan.Layout.BLOCK;

import dev.descent.DType;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Ints;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.plan.Layout;

/**
 * An 8-bit state as the update loop sees it. A new value cannot be encoded until its whole block is
 * known, so it goes to the scratch, where {@link CompactKernel} takes over.
 */
final class CompactState implements Stored {
  private final Trace trace;
  private final int index;
  private final Floats value;

  CompactState(Trace trace, int index, DType type) {
    this.trace = trace;
    this.index = index;
    Ints codes = trace.cell(Operand.STATE + index, type, NATIVE).loadInts(0);
    Floats scale = trace.cell(Operand.SCALES + index, DType.F32, NATIVE, BLOCK).loadShared();
    Floats code = codes.toFloats();
    Floats square = code.mul(type == DType.U8 ? code : code.abs());
    int limit = Layout.codeLimit(type);
    value = square.mul(trace.constant(1f / (limit * limit))).mul(scale);
  }

  @Override
  public Floats value() {
    return value;
  }

  @Override
  public Write replace(Floats next, Guard guard) {
    guard.require(next);
    return choice -> trace.storeScratch(Workspace.staged(index), choice.of(next, value));
  }
}
