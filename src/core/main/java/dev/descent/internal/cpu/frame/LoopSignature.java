package dev.descent.internal.cpu.frame;

import dev.descent.DType;
import dev.descent.Storage;
import dev.descent.internal.cpu.trace.MemoryKind;
import dev.descent.internal.cpu.trace.Species;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.rules.Formula;
import dev.descent.internal.rules.Rules;

/** Everything about a tensor that decides its loops and their coefficients. */
public record LoopSignature(
    Layout layout,
    boolean sparse,
    MemoryKind weightKind,
    DType gradientType,
    MemoryKind gradientKind) {
  public LoopSignature withRule(RuleSpec rule) {
    return new LoopSignature(layout.withRule(rule), sparse, weightKind, gradientType, gradientKind);
  }

  /**
   * Starts one of the update's loops. They are paired if no operand is wider than 16 bits, and the
   * formula is short.
   *
   * @param wholeBlocks whether an iteration covers a compact block, and not one value
   */
  Trace newTrace(boolean wholeBlocks) {
    Formula formula = Rules.formula(layout.rule().rule());
    boolean narrow =
        layout.weightType() == DType.BF16
            && gradientType == DType.BF16
            && layout.storage() != Storage.FULL
            && !layout.averaged()
            && formula.work() == Formula.WorkSource.NONE
            && layout.rule().elementStates().stream()
                .noneMatch(state -> state.used() && layout.storageOf(state) == Storage.FULL);
    int vectors = Layout.BLOCK / Species.LANES;
    return narrow && !sparse && !formula.isLong()
        ? Trace.paired(wholeBlocks ? vectors / 2 : 1)
        : new Trace(wholeBlocks ? vectors : 1);
  }
}
