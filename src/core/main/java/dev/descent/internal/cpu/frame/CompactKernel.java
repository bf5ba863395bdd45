package dev.descent.internal.cpu.frame;

import static dev.descent.internal.cpu.trace.MemoryKind.NATIVE;
import static dev.descent.internal.cpu.trace.Species.LANES;
import static dev.descent.internal.plan.Layout.BLOCK;

import dev.descent.DType;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Ints;
import dev.descent.internal.cpu.trace.Kernel;
import dev.descent.internal.cpu.trace.Mask;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.StateSpec;
import java.util.List;

/**
 * Updates tensors with 8-bit state, a cached stretch at a time: the update loop, then each block's
 * new scale, then the codes. Mirrors compact.cuh.
 */
final class CompactKernel implements Kernel {
  /** Adding this to a small float rounds it to a whole number, which the low bits then hold. */
  private static final float ROUNDER = 0x1.8p23f;

  /** Its root rounds as zero's does, but spares a GPU the slow path of its square root. */
  private static final float LEAST_RADICAND = 0x1p-60f;

  private final Kernel update;
  private final Kernel rescale;
  private final Kernel encode;

  CompactKernel(Kernel update, Layout layout) {
    this.update = update;
    List<StateSpec> specs = layout.rule().states();
    Trace scales = new Trace(BLOCK / LANES);
    Trace codes = new Trace(1);
    Floats dither = codes.loadScratch(Workspace.DITHER);
    for (int index = 0; index < specs.size(); index++) {
      StateSpec spec = specs.get(index);
      if (spec.used()) {
        DType type = layout.typeOf(spec);
        rescale(scales, index);
        codes
            .cell(Operand.STATE + index, type, NATIVE)
            .store(encode(codes, dither, index, spec.kind(), Layout.codeLimit(type)));
      }
    }
    rescale = scales.compile("RescaleCompact");
    encode = codes.compile("EncodeCompact");
  }

  @Override
  public int run(Operands operands, long start, long gradientStart, int count, long scratch) {
    int unusable = 0;
    int done = 0;
    do { // An empty call, too, must reach each loop.
      int length = Math.min(Workspace.STAGE, count - done);
      unusable += update.run(operands, start + done, gradientStart + done, length, scratch);
      rescale.run(operands, start + done, 0, length, scratch);
      encode.run(operands, start + done, 0, length, scratch);
      done += length;
    } while (done < count);
    return unusable;
  }

  /** Sets a block's scale to its greatest magnitude. */
  private static void rescale(Trace trace, int index) {
    Floats peak = trace.loadScratch(Workspace.staged(index)).abs();
    for (int i = LANES; i < BLOCK; i += LANES) {
      peak = peak.maxOfPositive(trace.loadScratch(Workspace.staged(index) + i).abs());
    }
    Floats scale = peak.bits().greatestLane().asFloats();
    trace.cell(Operand.SCALES + index, DType.F32, NATIVE, BLOCK).storeShared(scale);
    Floats inverse = trace.constant(1f).div(scale);
    Mask vanishes = scale.lt(trace.constant(Float.MIN_NORMAL));
    trace.storeScratchShared(
        Workspace.inverseScales(index), BLOCK, inverse.blend(trace.constant(0f), vanishes));
  }

  /**
   * Picks one of the two codes around a value, with odds that make the decoded value right on
   * average. Dithering the bare root would bias slow decay.
   *
   * <p>With u = ½ − dither, the code passes k when the target passes k² + u(2k + 1). Solved for k,
   * that makes it √(target + dither² − ¼) + dither, rounded.
   */
  private static Ints encode(
      Trace trace, Floats dither, int index, StateSpec.Kind kind, int limit) {
    Floats value = trace.loadScratch(Workspace.staged(index));
    Floats inverse = trace.scratchShared(Workspace.inverseScales(index), BLOCK);
    Floats target = value.abs().mul(inverse).mul(trace.constant((float) (limit * limit)));
    Floats radicand = target.add(dither.mul(dither).sub(trace.constant(0.25f)));
    Floats root = radicand.maxOfPositive(trace.constant(LEAST_RADICAND)).sqrt();
    Floats rounded = root.add(dither).add(trace.constant(ROUNDER));
    // Only the low byte is stored.
    Ints code = rounded.bits().min(trace.constant(Float.floatToIntBits(ROUNDER + limit)));
    return switch (kind) {
      case NON_NEGATIVE -> code;
      case DIVISOR -> code.and(0xff).max(value.bits().min(trace.constant(1)));
      case SIGNED -> {
        Ints sign = value.bits().shiftRightSigned(31);
        yield code.xor(sign).sub(sign);
      }
    };
  }
}
