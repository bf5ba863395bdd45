package dev.descent.internal.checkpoint;

import dev.descent.DType;
import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.function.BiConsumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Converts a run of weights on the host: it decodes them to fp32, and encodes that in another type.
 * The formats are those of {@link dev.descent.internal.plan.WeightFormat}. For one thread.
 *
 * <p>The loops run on Java arrays, where the JIT vectorizes them. It does not vectorize a
 * conversion between int and short, but does one between long and int, so the bf16 loops take pairs
 * of values.
 */
final class WeightCodec {
  /** The most elements in a run: one block of a 16-bit type. */
  static final int MAX_SIZE = BlockChecksums.BYTES / Short.BYTES;

  private static final long LOW_HALF = 0xffff;
  private static final long HIGH_HALF = 0xffff_0000L;

  /** A 1 in the lowest bit of each value of a pair. */
  private static final long ONES = 0x1_0000_0001L;

  /** The decoded values, as the bits of pairs of floats. */
  private long[] pairs = {};

  private int[] halfPairs = {};
  private float[] values = {};
  private float[] others = {};
  private short[] halves = {};
  private byte[] bytes = {};
  private int size;

  /** Rounds the low 16 bits of a master to the 8 that compact storage keeps. */
  static byte correctionOf(short residual) {
    return (byte) Math.min((residual + 0x80) >> Byte.SIZE, Byte.MAX_VALUE);
  }

  /**
   * Decodes a run, and returns its values, which are valid until the next call.
   *
   * @param fetch gives one array in host memory, which need only be valid until it is called again
   */
  <T> Span decode(StoredWeight<T> stored, Function<T, Span> fetch) {
    Span value = fetch.apply(stored.value());
    resize(Math.toIntExact(value.size()));
    widen(value);
    if (stored.master() != null || stored.offset() != null) {
      view(values).copyFrom(view(pairs));
      if (stored.master() != null) {
        joinMaster(fetch.apply(stored.master()));
      }
      if (stored.offset() != null) {
        view(others).copyFrom(fetch.apply(stored.offset()).memory());
        addOthers(stored.factor());
      }
      view(pairs).copyFrom(view(values));
    }
    return new Span(view(pairs), DType.F32);
  }

  /**
   * Encodes the latest run that was decoded. It rounds to nearest even, except that a bf16 weight
   * with a master rounds a tie away from zero, as its format requires.
   *
   * @param upload copies host memory to the weight's or the master's
   */
  void encode(BiConsumer<MemorySegment, MemorySegment> upload, Span weight, @Nullable Span master) {
    switch (weight.type()) {
      case F32 -> upload.accept(view(pairs), weight.memory());
      case BF16 ->
          upload.accept(master == null ? toBf16(0x7fff, ONES) : toBf16(0x8000, 0), weight.memory());
      case F16 -> upload.accept(toF16(), weight.memory());
      default -> {
        Span wide = new Span(MemorySegment.ofArray(new double[size]), DType.F64);
        new Span(view(pairs), DType.F32).convertTo(wide);
        upload.accept(wide.memory(), weight.memory());
      }
    }
    if (master != null) {
      upload.accept(
          switch (master.type()) {
            case I16 -> toResiduals();
            case I8 -> toCorrections();
            default -> view(pairs);
          },
          master.memory());
    }
  }

  private void resize(int next) {
    size = next;
    if (values.length < size) {
      int room = Integer.highestOneBit(2 * size - 1);
      pairs = new long[Math.ceilDiv(room, 2)];
      halfPairs = new int[pairs.length];
      values = new float[room];
      others = new float[room];
      halves = new short[room];
      bytes = new byte[room];
    }
  }

  private void widen(Span value) {
    switch (value.type()) {
      case F32 -> view(pairs).copyFrom(value.memory());
      case BF16 -> {
        view(halfPairs).copyFrom(value.memory());
        for (int i = 0, count = (size + 1) / 2; i < count; i++) {
          long both = halfPairs[i];
          pairs[i] = (both & LOW_HALF) << 16 | (both & HIGH_HALF) << 32;
        }
      }
      case F16 -> {
        view(halves).copyFrom(value.memory());
        for (int i = 0; i < size; i++) {
          values[i] = Float.float16ToFloat(halves[i]);
        }
        view(pairs).copyFrom(view(values));
      }
      default -> value.convertTo(new Span(view(pairs), DType.F32));
    }
  }

  /** As in a step, a master does not count where the caller has overwritten the weight. */
  private void joinMaster(Span master) {
    if (master.type() == DType.F32) {
      view(others).copyFrom(master.memory());
      for (int i = 0; i < size; i++) {
        values[i] = Float.floatToFloat16(others[i]) == halves[i] ? others[i] : values[i];
      }
      return;
    }
    if (master.type() == DType.I8) {
      view(bytes).copyFrom(master.memory());
      for (int i = 0; i < size; i++) {
        halves[i] = (short) (bytes[i] << Byte.SIZE);
      }
    } else {
      view(halves).copyFrom(master.memory());
    }
    for (int i = 0; i < size; i++) {
      int bits = Float.floatToRawIntBits(values[i]);
      int unlessZero = -(bits & Integer.MAX_VALUE) >> 31;
      values[i] = Float.intBitsToFloat(bits + (halves[i] & unlessZero));
    }
  }

  private void addOthers(float factor) {
    for (int i = 0; i < size; i++) {
      values[i] += factor * others[i];
    }
  }

  /**
   * Adds {@code half} to each value's bits, and with {@code tieBits} also its lowest kept bit, and
   * then truncates. Not for NaN, which no file that loads or saves holds.
   */
  private MemorySegment toBf16(long half, long tieBits) {
    long bias = half * ONES;
    for (int i = 0, count = (size + 1) / 2; i < count; i++) {
      long rounded = pairs[i] + bias + (pairs[i] >>> 16 & tieBits);
      halfPairs[i] = (int) ((rounded >>> 16 & LOW_HALF) | (rounded >>> 32 & HIGH_HALF));
    }
    return view(halfPairs);
  }

  private MemorySegment toF16() {
    view(values).copyFrom(view(pairs));
    for (int i = 0; i < size; i++) {
      halves[i] = Float.floatToFloat16(values[i]);
    }
    return view(halves);
  }

  private MemorySegment toResiduals() {
    for (int i = 0, count = (size + 1) / 2; i < count; i++) {
      halfPairs[i] = (int) ((pairs[i] & LOW_HALF) | (pairs[i] >>> 16 & HIGH_HALF));
    }
    return view(halfPairs);
  }

  private MemorySegment toCorrections() {
    view(halves).copyFrom(toResiduals());
    for (int i = 0; i < size; i++) {
      bytes[i] = correctionOf(halves[i]);
    }
    return view(bytes);
  }

  private MemorySegment view(long[] array) {
    return MemorySegment.ofArray(array).asSlice(0, (long) size * Float.BYTES);
  }

  private MemorySegment view(int[] array) {
    return MemorySegment.ofArray(array).asSlice(0, (long) size * Short.BYTES);
  }

  private MemorySegment view(float[] array) {
    return MemorySegment.ofArray(array).asSlice(0, (long) size * Float.BYTES);
  }

  private MemorySegment view(short[] array) {
    return MemorySegment.ofArray(array).asSlice(0, (long) size * Short.BYTES);
  }

  private MemorySegment view(byte[] array) {
    return MemorySegment.ofArray(array).asSlice(0, size);
  }
}
