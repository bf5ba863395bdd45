package dev.descent.internal.cpu.frame;

import static dev.descent.internal.cpu.trace.MemoryKind.EVERYTHING;
import static dev.descent.internal.cpu.trace.MemoryKind.NATIVE;
import static dev.descent.internal.cpu.trace.Species.FLOATS;
import static dev.descent.internal.cpu.trace.Species.LANES;
import static dev.descent.internal.plan.Layout.BLOCK;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.nio.ByteOrder.nativeOrder;

import dev.descent.DType;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Ints;
import dev.descent.internal.cpu.trace.Kernel;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.cpu.trace.Scratch;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.StateSpec;
import java.util.List;
import java.util.stream.IntStream;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.VectorOperators;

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
  private final Kernel encode;
  private final int[] states;

  CompactKernel(Kernel update, Layout layout) {
    this.update = update;
    List<StateSpec> specs = layout.rule().states();
    states = IntStream.range(0, specs.size()).filter(i -> specs.get(i).used()).toArray();
    Trace trace = new Trace(1);
    Floats dither = trace.loadScratch(Workspace.DITHER);
    for (int index : states) {
      DType type = layout.typeOf(specs.get(index));
      Ints codes = encode(trace, dither, index, specs.get(index).kind(), Layout.codeLimit(type));
      trace.cell(Operand.STATE + index, type, NATIVE).store(codes);
    }
    encode = trace.compile("EncodeCompact");
  }

  @Override
  public int run(Operands operands, long start, long gradientStart, int count, long scratch) {
    int unusable = 0;
    for (int done = 0; done < count; done += Workspace.STAGE) {
      int length = Math.min(Workspace.STAGE, count - done);
      unusable += update.run(operands, start + done, gradientStart + done, length, scratch);
      for (int index : states) {
        long scales =
            operands.offset(Operand.SCALES + index) + (start + done) / BLOCK * Float.BYTES;
        rescale(scratch, index, length / BLOCK, scales);
      }
      encode.run(operands, start + done, 0, length, scratch);
    }
    return unusable;
  }

  /** Sets each block's scale to its greatest magnitude. */
  private static void rescale(long scratch, int index, int blocks, long scales) {
    long values = Scratch.at(scratch, Workspace.staged(index));
    long inverses = Scratch.at(scratch, Workspace.inverseScales(index));
    for (int block = 0; block < blocks; block++) {
      IntVector peak = magnitudes(values, block * BLOCK);
      for (int i = LANES; i < BLOCK; i += LANES) {
        peak = peak.max(magnitudes(values, block * BLOCK + i));
      }
      float scale = Float.intBitsToFloat(peak.reduceLanes(VectorOperators.MAX));
      float inverse = scale >= Float.MIN_NORMAL ? 1 / scale : 0;
      EVERYTHING.set(JAVA_FLOAT_UNALIGNED, Scratch.at(scales, block), scale);
      EVERYTHING.set(JAVA_FLOAT_UNALIGNED, Scratch.at(inverses, block), inverse);
    }
  }

  private static IntVector magnitudes(long values, int first) {
    return FloatVector.fromMemorySegment(
            FLOATS, EVERYTHING, Scratch.at(values, first), nativeOrder())
        .abs()
        .reinterpretAsInts();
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
    Floats size = kind == StateSpec.Kind.SIGNED ? value.abs() : value;
    Floats inverse = trace.scratchShared(Workspace.inverseScales(index), BLOCK);
    Floats target = size.mul(inverse).mul(trace.constant((float) (limit * limit)));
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
