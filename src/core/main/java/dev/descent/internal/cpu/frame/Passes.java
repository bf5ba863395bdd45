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
 * The loops of one variant.
 *
 * @param norm sums the squared gradient; null unless the norm is measured
 * @param squares null unless the rule's work array or its row caches come from the squared gradient
 * @param preview null unless the rule needs its whole tensor
 */
public record Passes(
    @Nullable Program norm, @Nullable Program squares, @Nullable Program preview, Program update) {
  /** Vectors in each turn of the norm's loop, enough to hide the latency of its one sum. */
  private static final int NORM_VECTORS = 8;

  /** A processor fetches ahead in each stretch, and one alone leaves bandwidth unused. */
  private static final int NORM_STRETCHES = 4;

  public static Passes of(Variant variant, Stages stages) {
    Formula formula = Rules.formula(variant.layout().rule().rule());
    return new Passes(
        stages.measuresNorm() ? norm(variant, stages) : null,
        formula.work() == Formula.Work.FROM_GRADIENT_SQUARES || variant.layout().rule().isRowWise()
            ? new Frame(new Trace(1), variant, stages, false).gradientSquares()
            : null,
        formula instanceof Formula.WholeTensor whole
            ? new Frame(new Trace(1), variant, stages, false).preview(whole)
            : null,
        Frame.update(variant, stages, formula));
  }

  private static Program norm(Variant variant, Stages stages) {
    Trace trace = new Trace(NORM_VECTORS, NORM_STRETCHES);
    Cell cell = trace.cell(Operand.GRADIENT, variant.gradientType(), variant.gradientKind());
    GradientIntake intake = new GradientIntake(trace, stages);
    Floats scale = trace.scratchScalar(Workspace.SQUARE_SCALE);
    Floats sum = null;
    for (int vector = 0; vector < NORM_VECTORS; vector++) {
      Floats raw = Halves.load(cell, vector);
      Floats scaled = intake.apply(raw).mul(scale);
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
