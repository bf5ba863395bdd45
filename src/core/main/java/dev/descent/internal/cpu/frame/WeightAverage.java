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

  /**
   * Loads an average. The first step starts it from the weight that it finds, if that is finite.
   */
  static Formats.Fp32 load(Cell cell, Floats weight) {
    Floats start = cell.trace().coefficient(Coefficients.AVERAGE_START);
    // start is 0 in the first step and NaN later, so one NaN test covers both conditions.
    return new Formats.Fp32(cell, weight.blend(cell.loadFloats(0), start.mul(weight).isNaN()));
  }

  /**
   * Moves the average towards the new weight. Their difference overflows if they are huge and of
   * opposite signs. That ends the fast path, and the slow one then adds their shares instead.
   */
  static StoredValue.Write update(
      Trace trace, Floats weight, Floats next, Noise noise, Guard guard, boolean slowPath) {
    Formats.Fp32 average = load(trace.cell(Operand.AVERAGE, DType.F32, NATIVE), weight);
    Floats old = average.value();
    Floats share = trace.coefficient(Coefficients.AVERAGE_WEIGHT);
    Floats moved = addStochastically(old, share.mul(next.sub(old)), noise);
    if (slowPath) {
      moved = moved.blend(old.sub(share.mul(old)).add(share.mul(next)), moved.sub(moved).isNaN());
    }
    return average.replace(moved, guard);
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
