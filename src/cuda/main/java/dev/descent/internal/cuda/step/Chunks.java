package dev.descent.internal.cuda.step;

import dev.descent.internal.cuda.Build;
import dev.descent.internal.cuda.Struct;
import dev.descent.internal.cuda.Structs;
import dev.descent.internal.plan.Slot;
import java.util.List;
import java.util.function.ToIntFunction;

/** A list of chunks in device memory: all those of some slots, in order, one for each block. */
record Chunks(long address, int count) {
  static final int ELEMENTS = Build.tuning("kChunk");

  static Chunks upload(Tables tables, List<Integer> slots) {
    return upload(tables, slots, Chunks::countOf);
  }

  /** Lists the blocks of a kernel that divides each tensor in a way of its own. */
  static Chunks upload(Tables tables, List<Integer> slots, ToIntFunction<Slot> blocks) {
    int total = slots.stream().map(tables.plan.slots()::get).mapToInt(blocks).sum();
    Struct chunks = Struct.array(Structs.CHUNK, total);
    int next = 0;
    for (int slot : slots) {
      for (int index = 0, count = blocks.applyAsInt(tables.plan.slots().get(slot));
          index < count;
          index++) {
        chunks.element(next++).set("slot", slot).set("index", index);
      }
    }
    return new Chunks(tables.upload(chunks), total);
  }

  static int countOf(Slot slot) {
    return slot.size() == 0
        ? 0
        : Math.toIntExact(Math.ceilDiv(slot.size() + Tables.leadOf(slot), ELEMENTS));
  }

  Chunks range(int first, int count) {
    return new Chunks(address + first * Structs.CHUNK.byteSize(), count);
  }

  Struct arguments(Tables tables, long sums) {
    return tables
        .arguments(Structs.CHUNK_ARGS)
        .set("chunks", address)
        .set("chunkCount", count)
        .set("sums", sums);
  }
}
