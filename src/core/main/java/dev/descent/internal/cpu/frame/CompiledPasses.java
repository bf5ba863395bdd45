package dev.descent.internal.cpu.frame;

import dev.descent.Stages;
import dev.descent.internal.cpu.trace.Cell;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.rules.Formula;
import dev.descent.internal.rules.Rules;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The compiled loops for one {@link LoopSignature}.
 *
 * @param norm sums the squared gradient; null unless the norm is measured
 * @param squares null unless the rule's work array or its row caches come from the squared gradient
 * @param dryRun null unless the rule needs its whole tensor
 */
public record CompiledPasses(
    @Nullable Program norm, @Nullable Program squares, @Nullable Program dryRun, Program update) {
  /** Vectors in each iteration of the norm's loop, enough to hide the latency of its one sum. */
  private static final int NORM_VECTORS = 8;

  /**
   * The hardware prefetcher follows each range separately, and one range cannot saturate the memory
   * bus.
   */
  private static final int NORM_RANGES = 4;

  public static CompiledPasses of(LoopSignature signature, Stages stages) {
    Formula formula = Rules.formula(signature.layout().rule().rule());
    return new CompiledPasses(
        stages.measuresNorm() ? norm(signature, stages) : null,
        formula.work() == Formula.WorkSource.FROM_GRADIENT_SQUARES
                || signature.layout().rule().isRowWise()
            ? new Frame(new Trace(1), signature, stages, false).gradientSquares()
            : null,
        formula instanceof Formula.WholeTensor whole
            ? new Frame(new Trace(1), signature, stages, false).dryRun(whole)
            : null,
        Frame.update(signature, stages, formula));
  }

  private static Program norm(LoopSignature signature, Stages stages) {
    Trace trace = new Trace(NORM_VECTORS, NORM_RANGES);
    Cell cell = trace.cell(Operand.GRADIENT, signature.gradientType(), signature.gradientKind());
    UnscaleAndClip stage = new UnscaleAndClip(trace, stages);
    Floats scale = trace.scratchScalar(Workspace.SQUARE_SCALE);
    Floats sum = null;
    for (int vector = 0; vector < NORM_VECTORS; vector++) {
      Floats raw = HalfPrecision.load(cell, vector);
      Floats scaled = stage.apply(raw).mul(scale);
      Floats square = scaled.mul(scaled);
      if (stages.clipsValue()) {
        square = square.add(raw.mul(trace.constant(0f))); // The clip must not hide an infinity.
      }
      sum = sum == null ? square : sum.add(square);
    }
    trace.sum(Workspace.SUMS, Objects.requireNonNull(sum));
    return Program.of(trace, "SumSquares");
  }
}
