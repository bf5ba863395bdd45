package dev.descent.internal.cuda.step;

import dev.descent.internal.cuda.Build;
import dev.descent.internal.cuda.Struct;
import dev.descent.internal.cuda.Structs;
import dev.descent.internal.plan.Slot;
import java.util.Arrays;
import java.util.List;
import java.util.function.ToIntFunction;

/** A list of chunks in device memory: all those of some slots, in order, one for each block. */
final class Chunks {
  static final int ELEMENTS = Build.tuning("kChunk");

  private final long address;
  private final int[] slots;

  /** The position of each slot's first chunk, and then the number of chunks. */
  private final int[] starts;

  private Chunks(long address, int[] slots, int[] starts) {
    this.address = address;
    this.slots = slots;
    this.starts = starts;
  }

  static Chunks upload(Tables tables, List<Integer> slots) {
    return upload(tables, slots, Chunks::countOf);
  }

  /** Lists the blocks of a kernel that divides each tensor in a way of its own. */
  static Chunks upload(Tables tables, List<Integer> slots, ToIntFunction<Slot> blocks) {
    int[] starts = new int[slots.size() + 1];
    for (int i = 0; i < slots.size(); i++) {
      starts[i + 1] = starts[i] + blocks.applyAsInt(tables.plan.slots().get(slots.get(i)));
    }
    Struct chunks = Struct.array(Structs.CHUNK, starts[slots.size()]);
    for (int i = 0; i < slots.size(); i++) {
      int slot = slots.get(i);
      for (int next = starts[i]; next < starts[i + 1]; next++) {
        chunks.element(next).set("slot", slot).set("index", next - starts[i]);
      }
    }
    return new Chunks(
        tables.upload(chunks), slots.stream().mapToInt(Integer::intValue).toArray(), starts);
  }

  static int countOf(Slot slot) {
    return slot.size() == 0
        ? 0
        : Math.toIntExact(Math.ceilDiv(slot.size() + Tables.leadOf(slot), ELEMENTS));
  }

  int count() {
    return starts[slots.length];
  }

  int slotCount() {
    return slots.length;
  }

  /** Returns the {@code i}-th of the slots. */
  int slot(int i) {
    return slots[i];
  }

  /** Returns the position of the {@code i}-th slot's first chunk. */
  int start(int i) {
    return starts[i];
  }

  long addressOf(int chunk) {
    return address + chunk * Structs.CHUNK.byteSize();
  }

  /** Returns the chunks of the slots from the {@code first}-th to before the {@code end}-th. */
  Chunks range(int first, int end) {
    return new Chunks(
        addressOf(starts[first]),
        Arrays.copyOfRange(slots, first, end),
        Arrays.stream(starts, first, end + 1).map(start -> start - starts[first]).toArray());
  }

  Struct arguments(Tables tables, long sums) {
    return tables
        .arguments(Structs.CHUNK_ARGS)
        .set("chunks", address)
        .set("chunkCount", count())
        .set("sums", sums);
  }
}
