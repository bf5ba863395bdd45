package dev.descent.internal.plan;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;
import static java.util.Objects.requireNonNull;

import dev.descent.DType;
import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Moves state between plain numbers and its stored form on the host, outside any step. It rounds to
 * nearest, where a step rounds stochastically.
 */
public final class StateCodec {
  private static final int FILL_SIZE = 1 << 18;

  private StateCodec() {}

  /**
   * Decodes a run of state in host memory that starts on a block's boundary.
   *
   * @param scales null unless the state is compact
   */
  public static float[] decode(Span stored, float @Nullable [] scales) {
    if (stored.type() == DType.F32) {
      return stored.memory().toArray(JAVA_FLOAT_UNALIGNED);
    }
    float[] values = new float[Math.toIntExact(stored.size())];
    if (scales == null) {
      short[] halves = stored.memory().toArray(JAVA_SHORT_UNALIGNED);
      for (int i = 0; i < values.length; i++) {
        values[i] = Float.intBitsToFloat(halves[i] << 16);
      }
      return values;
    }
    byte[] codes = stored.memory().toArray(JAVA_BYTE);
    int mask = stored.type() == DType.U8 ? 0xff : -1;
    int limit = Layout.codeLimit(stored.type());
    float unit = 1f / (limit * limit);
    for (int i = 0; i < values.length; i++) {
      int code = codes[i] & mask;
      values[i] = code * Math.abs(code) * unit * scales[i / Layout.BLOCK]; // As a step does.
    }
    return values;
  }

  /**
   * Encodes a run of state that starts on a block's boundary, into the device's memory.
   *
   * @param scales null unless the state is compact
   */
  public static void store(
      BiConsumer<MemorySegment, MemorySegment> upload,
      float[] values,
      StateSpec.Kind kind,
      Span stored,
      @Nullable Span scales) {
    if (scales != null) {
      float[] largest = blockMaxima(values);
      byte[] codes = toCodes(values, largest, kind, Layout.codeLimit(stored.type()));
      upload.accept(MemorySegment.ofArray(largest), scales.memory());
      upload.accept(MemorySegment.ofArray(codes), stored.memory());
    } else if (stored.type() == DType.BF16) {
      short[] halves = new short[values.length];
      for (int i = 0; i < halves.length; i++) {
        halves[i] = Span.toBfloat16(values[i]);
      }
      upload.accept(MemorySegment.ofArray(halves), stored.memory());
    } else {
      upload.accept(MemorySegment.ofArray(values), stored.memory());
    }
  }

  /** Sets one of a slot's states to the same value everywhere. */
  public static void fill(
      BiConsumer<MemorySegment, MemorySegment> upload, Slot slot, StateSpec state, float value) {
    Span target = requireNonNull(slot.buffers().get(state.name()));
    Span scales = slot.buffers().get(state.scaleName());
    for (long done = 0; done < target.size(); done += FILL_SIZE) {
      float[] values = new float[(int) Math.min(FILL_SIZE, target.size() - done)];
      Arrays.fill(values, value);
      int blocks = Math.ceilDiv(values.length, Layout.BLOCK);
      Span ownScales = scales == null ? null : scales.slice(done / Layout.BLOCK, blocks);
      store(upload, values, state.kind(), target.slice(done, values.length), ownScales);
    }
  }

  private static float[] blockMaxima(float[] values) {
    float[] maxima = new float[Math.ceilDiv(values.length, Layout.BLOCK)];
    for (int block = 0; block < maxima.length; block++) {
      int end = Math.min((block + 1) * Layout.BLOCK, values.length);
      int largest = 0; // Magnitudes are in the order of their bits.
      for (int i = block * Layout.BLOCK; i < end; i++) {
        largest = Math.max(largest, Float.floatToRawIntBits(values[i]) & Integer.MAX_VALUE);
      }
      maxima[block] = Float.intBitsToFloat(largest);
    }
    return maxima;
  }

  private static byte[] toCodes(float[] values, float[] scales, StateSpec.Kind kind, int limit) {
    byte[] codes = new byte[values.length];
    int least = kind == StateSpec.Kind.DIVISOR ? 1 : 0;
    for (int i = 0; i < values.length; i++) {
      if (values[i] != 0) {
        float root = (float) Math.sqrt(Math.abs(values[i]) / scales[i / Layout.BLOCK]);
        int code = Math.max((int) (limit * root + 0.5f), least);
        codes[i] = (byte) (code * (Float.floatToRawIntBits(values[i]) >> 31 | 1));
      }
    }
    return codes;
  }
}
