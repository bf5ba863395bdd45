package dev.descent.internal.cuda.step;

import dev.descent.internal.cuda.Kernel;
import dev.descent.internal.cuda.Launch;
import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** C structs whose fields all take 8 bytes, written in order. */
final class Words {
  private long[] words = new long[32];
  private int size;

  Words add(long word) {
    if (size == words.length) {
      words = Arrays.copyOf(words, 2 * size);
    }
    words[size++] = word;
    return this;
  }

  Words add(double value) {
    return add(Double.doubleToRawLongBits(value));
  }

  Words add(boolean flag) {
    return add(flag ? 1L : 0L);
  }

  /** Adds a pointer, which is null if the span is. */
  Words add(@Nullable Span span) {
    return add(span == null ? 0 : span.address());
  }

  Words zeros(int count) {
    for (int i = 0; i < count; i++) {
      add(0L);
    }
    return this;
  }

  int size() {
    return size;
  }

  long[] toArray() {
    return Arrays.copyOf(words, size);
  }

  MemorySegment bytes() {
    return MemorySegment.ofArray(words).asSlice(0, (long) size * Long.BYTES);
  }

  /** Returns a launch with these words as its arguments. */
  Launch launchOf(Kernel kernel) {
    Launch launch = kernel.newLaunch(bytes().byteSize());
    launch.arguments().copyFrom(bytes());
    return launch;
  }
}
