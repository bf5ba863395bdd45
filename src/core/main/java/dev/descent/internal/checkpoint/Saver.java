package dev.descent.internal.checkpoint;

import dev.descent.LossScaling;
import dev.descent.ModelTensor.Role;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Slot;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Writes one checkpoint file. */
public final class Saver {
  private final OptimizerMemory memory;
  private final List<BlockWriter.Item> items = new ArrayList<>();
  private final List<String> frozen = new ArrayList<>();

  private Saver(OptimizerMemory memory, boolean withWeights) {
    this.memory = memory;
    for (Slot slot : memory.slots()) {
      if (withWeights) {
        add(slot, Piece.WEIGHT, slot.weight());
      }
      slot.buffers().forEach((name, buffer) -> add(slot, name, buffer));
    }
    for (OptimizerMemory.Member member : memory.members()) {
      if (member.role() == Role.BUFFER && withWeights) {
        ModelWeight buffer = member.resolve();
        String key = CheckpointFile.MODEL_BUFFER + Manifest.checkText(buffer.name());
        add(key, buffer.shape(), buffer.whole(), ValueChecks::requireNoNaN);
      } else if (member.role() == Role.FROZEN && member.slot() == null) {
        frozen.add(member.name());
      }
    }
  }

  /** Replaces {@code file}, or throws and leaves it as it was. */
  public static void save(
      Path file,
      OptimizerMemory memory,
      SavedCounters counts,
      SavedSettings settings,
      boolean withWeights,
      Map<String, String> metadata) {
    AtomicFile.saving(
        file,
        () -> {
          boolean scalesLoss = !memory.lossScaling().equals(LossScaling.fixed(1));
          List<Piece> pieces = describe(memory, counts, withWeights);
          Manifest manifest =
              new Manifest(
                  Manifest.VERSION, counts.progress(), scalesLoss, pieces, settings, metadata);
          new Saver(memory, withWeights).write(file, manifest.encode());
        });
  }

  private static List<Piece> describe(
      OptimizerMemory memory, SavedCounters counts, boolean withWeights) {
    MemorySegment scratch = MemorySegment.ofArray(new byte[withWeights ? 0 : BlockChecksums.BYTES]);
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
    ValueChecks.Check check = nonNegative ? ValueChecks::requireNonNegative : ValueChecks::require;
    add(Piece.key(buffer, slot.name()), shape, data, check);
  }

  /** The values are checked, so that a file that cannot be loaded never replaces a good one. */
  private void add(String key, List<Long> shape, Span data, ValueChecks.Check check) {
    items.add(
        new BlockWriter.Item(
            key,
            data.type(),
            shape,
            (target, offset) -> {
              memory.backend().download(data.memory().asSlice(offset, target.byteSize()), target);
              check.require(new Span(target, data.type()), key);
            }));
  }

  private void write(Path file, Map<String, String> fields) throws IOException {
    if (!frozen.isEmpty()) {
      fields.put(Manifest.FROZEN_KEY, Json.writeTexts(frozen));
    }
    AtomicFile.replace(file, channel -> BlockWriter.write(channel, fields, items));
  }
}
