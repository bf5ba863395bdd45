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
  private record Item(String key, List<Long> shape, Span data, boolean nonNegative) {}

  private final Model model;
  private final List<Item> items = new ArrayList<>();

  private Saver(Model model, boolean withWeights) {
    this.model = model;
    for (Slot slot : model.slots()) {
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
      Model model,
      Counts counts,
      SavedSettings settings,
      boolean withWeights,
      Map<String, String> metadata) {
    // A thread that was told to stop often saves first, and a channel would refuse it.
    boolean interrupted = Thread.interrupted();
    try (Arena arena = Arena.ofConfined()) {
      boolean scalesLoss = !model.lossScaling().equals(LossScaling.fixed(1));
      List<Piece> pieces = describe(model, counts, withWeights, arena);
      Manifest manifest =
          new Manifest(Manifest.VERSION, counts.progress(), scalesLoss, pieces, settings, metadata);
      Saver saver = new Saver(model, withWeights);
      AtomicFile.replace(file, channel -> saver.write(manifest.encode(), channel, arena));
    } catch (Refusal refusal) {
      throw refusal.ofSaving(file);
    } catch (IOException e) {
      throw new UncheckedIOException("Cannot save " + file + ": " + e, e);
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private static List<Piece> describe(
      Model model, Counts counts, boolean withWeights, Arena arena) {
    MemorySegment scratch = arena.allocate(Blocks.BYTES);
    List<Piece> pieces = new ArrayList<>();
    for (Slot slot : model.slots()) {
      pieces.add(
          new Piece(
              slot.name(),
              Piece.ruleName(slot.layout().rule()),
              slot.group(),
              slot.weight().type().name(),
              model.wholeShape(slot),
              counts.steps().get(pieces.size()),
              slot.firstElement(),
              slot.size(),
              withWeights ? null : model.weightChecksum(slot, scratch)));
    }
    return pieces;
  }

  private void add(Slot slot, String buffer, Span data) {
    List<Long> shape = data.size() == slot.size() ? slot.shape() : List.of(data.size());
    boolean nonNegative =
        slot.layout().rule().states().stream()
            .anyMatch(s -> !s.isSigned() && s.name().equals(buffer));
    items.add(new Item(Piece.key(buffer, slot.name()), shape, data, nonNegative));
  }

  private void write(Map<String, String> fields, FileChannel channel, Arena arena)
      throws IOException {
    List<Entry> entries = new ArrayList<>();
    long dataBytes = 0;
    for (Item item : items) {
      long end = dataBytes + item.data().memory().byteSize();
      entries.add(new Entry(item.key(), item.data().type(), item.shape(), dataBytes, end));
      dataBytes = end;
    }
    Entry table = Blocks.table(dataBytes);
    entries.add(table);
    MemorySegment header = MemorySegment.ofArray(new Header(fields, entries).encode());
    try (BlockWriter out = new BlockWriter(channel, table, arena)) {
      out.writeHeader(header);
      for (Item item : items) {
        out.append(item.data().memory().byteSize(), (room, offset) -> fetch(item, offset, room));
      }
      out.finish();
    }
  }

  /** A file that could never be loaded must not replace one that can. */
  private void fetch(Item item, long offset, MemorySegment room) {
    model.backend().download(item.data().memory().asSlice(offset, room.byteSize()), room);
    Span values = new Span(room, item.data().type());
    Finite.require(values, item.key());
    if (item.nonNegative()) {
      Finite.requireNonNegative(values, item.key());
    }
  }
}
