package dev.descent.internal.checkpoint;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.util.Objects.requireNonNull;

import dev.descent.DType;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.CompactCode;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.StateCodec;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * A run of one state in a file, in any storage and format version.
 *
 * @param scales null unless the state is compact
 */
record SavedState(FileRange values, @Nullable FileRange scales) {
  boolean isVersion1Compact() {
    return scales != null && scales.type() == DType.F32;
  }

  /** Returns some of the elements, from the start of a block on. */
  SavedState slice(long offset, long count) {
    return new SavedState(
        values.slice(offset, count),
        scales == null
            ? null
            : scales.slice(offset / Layout.BLOCK, Math.ceilDiv(count, Layout.BLOCK)));
  }

  float[] decode(BlockReader reader) {
    if (isVersion1Compact()) {
      return decodeVersion1(reader);
    }
    int[] words = scales == null ? null : readScales(reader);
    return StateCodec.decode(reader.fetch(values), words);
  }

  /** Throws if compact state in the current format has a code that decodes to NaN or infinity. */
  void requireFinite(BlockReader reader) {
    if (!Arrays.stream(readScales(reader)).allMatch(CompactCode::hasOnlyFiniteCodes)) {
      try {
        Span decoded = new Span(MemorySegment.ofArray(decode(reader)), DType.F32);
        ValueChecks.require(decoded, values.entry().key());
      } catch (BadCheckpointException rejection) {
        throw rejection.ofLoading(values.file().path());
      }
    }
  }

  private int[] readScales(BlockReader reader) {
    return reader.fetch(requireNonNull(scales)).memory().toArray(JAVA_INT_UNALIGNED);
  }

  /** In format 1, code k stood for scale × k|k| / L², where L was the largest code. */
  private float[] decodeVersion1(BlockReader reader) {
    float[] peaks = reader.fetch(requireNonNull(scales)).memory().toArray(JAVA_FLOAT_UNALIGNED);
    byte[] codes = reader.fetch(values).memory().toArray(JAVA_BYTE);
    boolean signed = values.type() == DType.I8;
    float unit = 1f / (signed ? 127 * 127 : 255 * 255);
    float[] decoded = new float[codes.length];
    for (int i = 0; i < codes.length; i++) {
      int code = signed ? codes[i] : Byte.toUnsignedInt(codes[i]);
      decoded[i] = code * Math.abs(code) * unit * peaks[i / Layout.BLOCK];
    }
    return decoded;
  }
}
