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
  public static float[] decode(Span stored, int @Nullable [] scales) {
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
    boolean signed = stored.type() == DType.I8;
    for (int i = 0; i < values.length; i++) {
      values[i] = CompactCode.decode(signed, scales[i / Layout.BLOCK], codes[i]);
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
      Span stored,
      @Nullable Span scales) {
    if (scales != null) {
      byte[] codes = new byte[values.length];
      int[] words = CompactCode.encode(stored.type() == DType.I8, values, codes);
      upload.accept(MemorySegment.ofArray(words), scales.memory());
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
      store(upload, values, target.slice(done, values.length), ownScales);
    }
  }
}
