package dev.descent.internal.cpu.frame;

import static dev.descent.internal.cpu.trace.MemoryKind.NATIVE;

import dev.descent.DType;
import dev.descent.internal.cpu.trace.Cell;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Ints;
import dev.descent.internal.cpu.trace.Trace;

/** The running average of a weight. Mirrors moveAverage in frame.cuh. */
final class WeightAverage {
  private WeightAverage() {}

  /** The first step starts the average from the weight that it finds, if that is finite. */
  static StoredValue.Write update(
      Trace trace, Floats weight, Floats next, Noise noise, Guard guard) {
    Cell cell = trace.cell(Operand.AVERAGE, DType.F32, NATIVE);
    Floats start = trace.coefficient(Coefficients.AVERAGE_START);
    // start is 0 in the first step and NaN later, so one NaN test covers both conditions.
    Floats old = weight.blend(cell.loadFloats(0), start.mul(weight).isNaN());
    Floats step = trace.coefficient(Coefficients.AVERAGE_WEIGHT).mul(next.sub(old));
    return new Formats.Fp32(cell, old).replace(addStochastically(old, step, noise), guard);
  }

  /**
   * Rounds a sum to one of the two nearest floats, with the odds that make it right on average.
   * With a decay near 1, rounding to the nearest would lose every step.
   */
  private static Floats addStochastically(Floats old, Floats step, Noise noise) {
    Floats sum = old.add(step);
    Floats lost = step.sub(sum.sub(old));
    Ints outwards = lost.bits().xor(sum.bits()).shiftRightSigned(31).or(sum.bits().constant(1));
    Floats size = sum.abs().maxOfPositive(sum.constant(0x1p-64f)); // Keeps subnormals out.
    Floats gap = size.bits().add(outwards).asFloats().sub(size).abs();
    Floats threshold = noise.draw(24).toFloats().mul(sum.constant(0x1p-24f)).mul(gap);
    return sum.blend(sum.bits().add(outwards).asFloats(), threshold.lt(lost.abs()));
  }
}
