package dev.descent.internal.cuda.step;

import dev.descent.internal.cuda.Build;
import dev.descent.internal.plan.Slot;
import java.util.List;

/** A list of chunks in device memory: all those of some slots, in order, one for each block. */
record Chunks(long address, int count) {
  private static final int ELEMENTS = Build.tuning("kChunk");
  private static final int BYTES = 8;

  static Chunks upload(Tables tables, List<Integer> slots) {
    Words words = new Words();
    for (int slot : slots) {
      for (long chunk = 0, count = countOf(tables.plan.slots().get(slot)); chunk < count; chunk++) {
        words.add(chunk << 32 | slot);
      }
    }
    return new Chunks(tables.upload(words), words.size());
  }

  static int countOf(Slot slot) {
    return slot.size() == 0
        ? 0
        : Math.toIntExact(Math.ceilDiv(slot.size() + Tables.leadOf(slot), ELEMENTS));
  }

  Chunks range(int first, int count) {
    return new Chunks(address + (long) first * BYTES, count);
  }

  /** Returns {@code ChunkArgs}. */
  Words arguments(Tables tables, long sums) {
    return tables.arguments().add(address).add(count).add(sums);
  }
}
