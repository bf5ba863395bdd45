package dev.descent.internal.checkpoint;

import dev.descent.LossScaling;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Slot;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;

/** Writes one checkpoint file. */
public final class Saver {
  private record TensorToSave(String key, List<Long> shape, Span data, boolean nonNegative) {}

  private final OptimizerMemory memory;
  private final List<TensorToSave> items = new ArrayList<>();

  private Saver(OptimizerMemory memory, boolean withWeights) {
    this.memory = memory;
    for (Slot slot : memory.slots()) {
      if (withWeights) {
        add(slot, Piece.WEIGHT, slot.weight());
      }
      slot.buffers().forEach((name, buffer) -> add(slot, name, buffer));
    }
    // With the widest types first, every element is aligned, and none straddles two blocks.
    items.sort(Comparator.comparingInt(item -> -item.data().type().bytes()));
  }

  /** Replaces {@code file}, or throws and leaves it as it was. */
  public static void save(
      Path file,
      OptimizerMemory memory,
      SavedCounters counts,
      SavedSettings settings,
      boolean withWeights,
      Map<String, String> metadata) {
    // An interrupted thread often saves before it exits, and a FileChannel would close on it.
    boolean interrupted = Thread.interrupted();
    try (Arena arena = Arena.ofConfined()) {
      boolean scalesLoss = !memory.lossScaling().equals(LossScaling.fixed(1));
      List<Piece> pieces = describe(memory, counts, withWeights, arena);
      Manifest manifest =
          new Manifest(Manifest.VERSION, counts.progress(), scalesLoss, pieces, settings, metadata);
      Saver saver = new Saver(memory, withWeights);
      AtomicFile.replace(file, channel -> saver.write(manifest.encode(), channel, arena));
    } catch (BadCheckpointException rejection) {
      throw rejection.ofSaving(file);
    } catch (IOException e) {
      throw new UncheckedIOException("Cannot save " + file + ": " + e, e);
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private static List<Piece> describe(
      OptimizerMemory memory, SavedCounters counts, boolean withWeights, Arena arena) {
    MemorySegment scratch = arena.allocate(BlockChecksums.BYTES);
    List<Piece> pieces = new ArrayList<>();
    for (Slot slot : memory.slots()) {
      pieces.add(
          new Piece(
              slot.name(),
              slot.layout().rule().savedName(),
              slot.group(),
              slot.weight().type().name(),
              memory.wholeShape(slot),
              counts.steps().get(pieces.size()),
              slot.firstElement(),
              slot.size(),
              withWeights ? null : memory.weightChecksum(slot, scratch)));
    }
    return pieces;
  }

  private void add(Slot slot, String buffer, Span data) {
    List<Long> shape = data.size() == slot.size() ? slot.shape() : List.of(data.size());
    boolean nonNegative =
        slot.layout().rule().states().stream()
            .anyMatch(s -> !s.isSigned() && s.name().equals(buffer));
    items.add(new TensorToSave(Piece.key(buffer, slot.name()), shape, data, nonNegative));
  }

  private void write(Map<String, String> fields, FileChannel channel, Arena arena)
      throws IOException {
    List<TensorEntry> entries = new ArrayList<>();
    long dataBytes = 0;
    for (TensorToSave item : items) {
      long end = dataBytes + item.data().memory().byteSize();
      entries.add(new TensorEntry(item.key(), item.data().type(), item.shape(), dataBytes, end));
      dataBytes = end;
    }
    TensorEntry table = BlockChecksums.table(dataBytes);
    entries.add(table);
    MemorySegment header = MemorySegment.ofArray(new Header(fields, entries).encode());
    try (BlockWriter out = new BlockWriter(channel, table, arena)) {
      out.writeHeader(header);
      for (TensorToSave item : items) {
        out.append(
            item.data().memory().byteSize(), (target, offset) -> fetch(item, offset, target));
      }
      out.finish();
    }
  }

  /** Reads and validates values, so that a file that cannot be loaded never replaces a good one. */
  private void fetch(TensorToSave item, long offset, MemorySegment target) {
    memory.backend().download(item.data().memory().asSlice(offset, target.byteSize()), target);
    Span values = new Span(target, item.data().type());
    ValueChecks.require(values, item.key());
    if (item.nonNegative()) {
      ValueChecks.requireNonNegative(values, item.key());
    }
  }
}
