package dev.descent.internal.cpu.frame;

import static dev.descent.internal.cpu.trace.MemoryKind.EVERYTHING;
import static dev.descent.internal.cpu.trace.MemoryKind.NATIVE;
import static dev.descent.internal.cpu.trace.Species.LANES;
import static dev.descent.internal.plan.CompactCode.FLOOR;
import static dev.descent.internal.plan.CompactCode.HUGE;
import static dev.descent.internal.plan.CompactCode.HUGE_SIGNED_SCALE;
import static dev.descent.internal.plan.CompactCode.LEAST_BASE;
import static dev.descent.internal.plan.CompactCode.LINEAR_RANGE;
import static dev.descent.internal.plan.CompactCode.NARROWEST_RANGE;
import static dev.descent.internal.plan.CompactCode.OCTAVE;
import static dev.descent.internal.plan.CompactCode.SHIFT_MASK;
import static dev.descent.internal.plan.CompactCode.SIGNED_LIMIT;
import static dev.descent.internal.plan.CompactCode.WIDEST_RANGE;
import static dev.descent.internal.plan.Layout.BLOCK;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;

import dev.descent.DType;
import dev.descent.Storage;
import dev.descent.internal.cpu.trace.Cell;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Ints;
import dev.descent.internal.cpu.trace.Kernel;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.cpu.trace.Scratch;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.plan.CompactCode;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.StateSpec;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Updates tensors whose state is in {@link CompactCode}, as many elements at a time as the L1 cache
 * holds. Each part is a short loop of its own, which keeps its constants in registers: decoding,
 * the update, each block's least and greatest value, the scales (with a block in each lane), and
 * the codes. Mirrors compact.cuh.
 */
final class CompactKernel implements Kernel {
  /** Added to a magnitude's bits, it overflows those below the floor, so a minimum skips them. */
  private static final int WRAP = Integer.MIN_VALUE - FLOOR;

  // The fields that the loops keep in the scratch for each block.
  private static final int GREATEST = 0;
  private static final int WRAPPED_LEAST = 1;
  private static final int SCALE = 2;
  private static final int OFFSET = 3;
  private static final int BASE = 4;

  private final int[] states;

  /** Where in the scratch each element of a block lies. */
  private final int[] places;

  private final @Nullable Kernel decode;
  private final Kernel update;
  private final Kernel findRanges;
  private final Kernel chooseScales;
  private final Kernel encode;

  /**
   * Wraps an update.
   *
   * @param decodes whether the update expects the old state in the scratch
   */
  CompactKernel(Kernel update, LoopSignature signature, boolean decodes) {
    this.update = update;
    Layout layout = signature.layout();
    List<StateSpec> specs = layout.rule().states();
    states =
        IntStream.range(0, specs.size())
            .filter(i -> specs.get(i).used() && layout.storageOf(specs.get(i)) == Storage.COMPACT)
            .toArray();
    Trace ranges = new Trace(BLOCK / LANES);
    Trace scales = new Trace(1);
    Trace codes = signature.newTrace(true);
    Trace values = signature.newTrace(true);
    Ints noise = scales.noiseOfBlocks(BLOCK);
    for (int state : states) {
      DType type = layout.typeOf(specs.get(state));
      boolean signed = type == DType.I8;
      findRange(ranges, state, signed);
      chooseScale(scales, state, signed, noise);
      Cell source = values.cell(Operand.STATE + state, type, NATIVE);
      Ints scale = CompactState.loadScale(values, state);
      Cell target = codes.cell(Operand.STATE + state, type, NATIVE);
      for (int i = 0; i < BLOCK / codes.width(); i++) {
        int staged = Workspace.staged(state) + i * codes.width();
        values.storeScratch(staged, CompactState.decode(source, i, scale));
        target.storeUnsigned(i, encode(codes, state, signed, codes.loadScratch(staged)));
      }
    }
    places = IntStream.range(0, BLOCK).map(codes::placeInScratch).toArray();
    decode = decodes ? values.compile("CompactValues") : null;
    findRanges = ranges.compile("CompactRanges");
    chooseScales = scales.compile("CompactScales");
    encode = codes.compile("CompactCodes");
  }

  @Override
  public int run(Operands operands, long start, long gradientStart, int count, long scratch) {
    int nonFinite = 0;
    int done = 0;
    do { // Warm-up calls are empty, and must reach each loop.
      int length = Math.min(Workspace.STAGE, count - done);
      int blocks = length / BLOCK;
      long first = start + done;
      if (decode != null) {
        decode.run(operands, first, 0, length, scratch);
      }
      nonFinite += update.run(operands, first, gradientStart + done, length, scratch);
      clearPadding(operands.padding, scratch);
      findRanges.run(operands, 0, 0, length, scratch);
      chooseScales.run(operands, first, 0, (blocks + LANES - 1) & -LANES, scratch);
      encode.run(operands, first, 0, length, scratch);
      for (int i = 0; blocks > 0 && i < states.length; i++) {
        long scales = operands.offset(Operand.SCALES + states[i]) + first / BLOCK * Integer.BYTES;
        long chosen = Scratch.at(scratch, Workspace.blockField(states[i], SCALE));
        MemorySegment.copy(EVERYTHING, chosen, EVERYTHING, scales, (long) blocks * Integer.BYTES);
      }
      done += length;
    } while (done < count);
    return nonFinite;
  }

  /**
   * Zeroes the state of the padding, which must not widen the range of a padded call's one block.
   */
  private void clearPadding(int padding, long scratch) {
    for (int i = BLOCK - padding; i < BLOCK; i++) {
      for (int state : states) {
        long at = Scratch.at(scratch, Workspace.staged(state) + places[i]);
        EVERYTHING.set(JAVA_FLOAT_UNALIGNED, at, 0);
      }
    }
  }

  private static void findRange(Trace trace, int state, boolean signed) {
    Ints greatest = magnitude(trace, Workspace.staged(state), signed);
    Ints least = greatest.add(WRAP);
    for (int i = LANES; i < BLOCK; i += LANES) {
      Ints size = magnitude(trace, Workspace.staged(state) + i, signed);
      greatest = greatest.max(size);
      least = least.min(size.add(WRAP));
    }
    trace.storeGreatest(Workspace.blockField(state, GREATEST), BLOCK, greatest);
    trace.storeLeast(Workspace.blockField(state, WRAPPED_LEAST), BLOCK, least);
  }

  private static Ints magnitude(Trace trace, int at, boolean signed) {
    Floats value = trace.loadScratch(at);
    return (signed ? value.abs() : value).bits();
  }

  private static void chooseScale(Trace trace, int state, boolean signed, Ints noise) {
    Ints greatest = trace.loadScratch(Workspace.blockField(state, GREATEST)).bits();
    Ints wrapped = trace.loadScratch(Workspace.blockField(state, WRAPPED_LEAST)).bits();
    Ints least = wrapped.add(-WRAP);
    Ints scale = signed ? signedScale(least, greatest) : unsignedScale(least, greatest);
    // A shift reads only the low five bits of its count, so the scale serves as the count.
    Ints dither = noise.and(trace.constant(1).shiftLeft(scale).add(-1));
    dither = dither.blend(trace.constant(0), greatest.gt(HUGE));
    Ints base = scale.and(~SHIFT_MASK);
    trace.storeScratch(Workspace.blockField(state, SCALE), scale.asFloats());
    trace.storeScratch(Workspace.blockField(state, OFFSET), dither.sub(base).asFloats());
    trace.storeScratch(Workspace.blockField(state, BASE), base.asFloats());
  }

  private static Ints signedScale(Ints least, Ints greatest) {
    Ints octave = least.constant(OCTAVE);
    Ints spread = greatest.sub(least).add(-LINEAR_RANGE);
    Ints shift = bitLength(spread.max(octave).min(least.constant(8 * OCTAVE)), 7);
    Ints range = least.constant(128).shiftLeft(shift);
    Ints start = greatest.sub(range).max(least.constant(LEAST_BASE));
    Ints top = start.add(range).asFloats().add(start.add(octave).asFloats()).bits();
    Ints scale = top.shiftRightSigned(shift).add(1 - SIGNED_LIMIT).shiftLeft(shift).add(shift);
    return scale.blend(least.constant(HUGE_SIGNED_SCALE), greatest.gt(HUGE));
  }

  private static Ints unsignedScale(Ints least, Ints greatest) {
    Ints lowest = greatest.add(-WIDEST_RANGE).max(greatest.constant(OCTAVE));
    Ints low = lowest.blend(lowest.max(least), lowest.gt(FLOOR - 1));
    Ints range = greatest.sub(low);
    Ints shift =
        bitLength(range.add(range.shiftRightSigned(6)).max(range.constant(NARROWEST_RANGE)), 8);
    return low.shiftRightSigned(shift).add(-1).shiftLeft(shift).add(shift);
  }

  /** Returns the number of bits in a positive number, less {@code fewer}. */
  private static Ints bitLength(Ints positive, int fewer) {
    return positive.toFloats().bits().shiftRight(23).add(-126 - fewer);
  }

  /** The offset takes away code 0's bit pattern, and adds random bits that the shift cuts off. */
  private static Ints encode(Trace trace, int state, boolean signed, Floats value) {
    Ints scale = trace.scratchShared(Workspace.blockField(state, SCALE), BLOCK);
    Ints offset = trace.scratchShared(Workspace.blockField(state, OFFSET), BLOCK);
    Ints bits = value.bits();
    if (signed) {
      Floats base = trace.scratchShared(Workspace.blockField(state, BASE), BLOCK).asFloats();
      Floats y = value.abs().add(base);
      return y.bits().add(offset).shiftRightSigned(scale).or(bits.shiftRight(24).and(0x80));
    }
    // Only a value below the floor may get code 0, which stands for zero.
    Ints leastCode = trace.constant(FLOOR - 1).sub(bits).shiftRight(31);
    return bits.add(offset).shiftRightSigned(scale).max(leastCode);
  }
}
