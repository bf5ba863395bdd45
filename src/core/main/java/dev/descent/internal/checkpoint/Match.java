package dev.descent.internal.checkpoint;

import static java.util.Objects.requireNonNull;

import dev.descent.DType;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.BufferSpec;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.RateHistory;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.plan.StateSpec;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import org.jspecify.annotations.Nullable;

/**
 * Checks that a saved piece fits a slot, and works out the moves for the elements that they share.
 */
final class Match {
  private final CheckpointFile file;
  private final Piece piece;
  private final Slot slot;
  private final long first;
  private final long size;
  private final Map<String, Entry> unclaimed;
  private final Work work;

  private Match(CheckpointFile file, Piece piece, Slot slot, long first, long end, Work work) {
    this.work = work;
    this.file = file;
    this.piece = piece;
    this.slot = slot;
    this.first = first;
    this.size = end - first;
    this.unclaimed = new HashMap<>(file.tensors(piece));
  }

  /** Refuses a piece of another weight, or one trained by another rule. */
  static void check(Piece piece, Slot slot, List<Long> wholeShape) {
    String type = slot.weight().type().name();
    String rule = Piece.ruleName(slot.layout().rule());
    if (!piece.shape().equals(wholeShape)) {
      throw differs(piece, "shape", piece.shape().toString(), wholeShape.toString());
    }
    if (!piece.type().equals(type)) {
      throw differs(piece, "type", piece.type(), type);
    }
    if (!piece.rule().equals(rule)) {
      throw differs(piece, "rule", piece.rule(), rule);
    }
  }

  /** Plans the load of the whole weight's elements from {@code first} to {@code end}. */
  static void plan(CheckpointFile file, Piece piece, Slot slot, long first, long end, Work work) {
    Match match = new Match(file, piece, slot, first, end, work);
    match.weight();
    match.master();
    match.average();
    match.rateHistory();
    for (StateSpec state : slot.layout().rule().states()) {
      if (state.used() && state.isPerElement()) {
        match.state(state);
      } else if (state.isKeptFor(slot.shape())) {
        match.shapedState(state);
      }
    }
    if (!match.unclaimed.isEmpty()) {
      String name = new TreeSet<>(match.unclaimed.keySet()).first();
      throw match.refuse(
          "has " + Refusal.quote(name) + " in the file, which the optimizer's rule does not keep");
    }
  }

  private void weight() {
    if (piece.weightChecksum() == null) {
      Range source = claim(Piece.WEIGHT, slot.weight().type());
      work.add(new Move.Copy(required(source, Piece.WEIGHT), shared(slot.weight())));
    }
  }

  private void master() {
    Range source =
        switch (slot.weight().type()) {
          case F16 -> claim("master", DType.F32);
          case BF16 ->
              unclaimed.containsKey("residual")
                  ? claim("residual", DType.I16)
                  : claim("correction", DType.I8);
          default -> null;
        };
    Span extra = slot.extra();
    if (extra == null) {
      return;
    }
    Span target = shared(extra);
    if (source == null) {
      work.clear(target);
    } else if (source.type() == target.type()) {
      work.add(new Move.Copy(source, target));
    } else {
      work.add(new Move.Rescale(source, target));
    }
  }

  private void average() {
    Range source = claim(Layout.AVERAGE, DType.F32);
    Span target = slot.buffers().get(Layout.AVERAGE);
    if (source != null && target != null) {
      work.add(new Move.Copy(source, shared(target)));
    } else if (target != null) {
      work.startAverage(shared(slot.weight()), shared(target));
    } else if (source != null) {
      work.dropAverage();
    }
  }

  /** Every piece of a parameter has the same one, so a slot takes that of its first elements. */
  private void rateHistory() {
    BufferSpec spec = RateHistory.BUFFER;
    Span target = slot.buffers().get(spec.name());
    if (target != null) {
      Entry entry = required(take(spec.name(), spec.size(), spec.type()), spec.name());
      if (first == slot.firstElement()) {
        Range source = new Range(file, entry, 0, spec.size());
        work.check(new SavedState(source, null), false);
        work.add(new Move.Copy(source, target));
      }
    }
  }

  private void state(StateSpec state) {
    DType codes = state.isSigned() ? DType.I8 : DType.U8;
    DType scales = file.manifest().version() == 1 ? DType.F32 : DType.I32;
    Range source = required(claim(state.name(), DType.F32, DType.BF16, codes), state.name());
    Range sourceScales =
        source.type() == codes
            ? required(claim(state.scaleName(), Layout.BLOCK, scales), state.scaleName())
            : null;
    SavedState saved = new SavedState(source, sourceScales);
    work.check(saved, state.isSigned());
    Span target = shared(requireNonNull(slot.buffers().get(state.name())));
    Span allScales = slot.buffers().get(state.scaleName());
    Span targetScales = allScales == null ? null : shared(allScales, Layout.BLOCK);
    if (source.type() != target.type() || saved.isVersion1Compact()) {
      work.add(new Move.Recode(saved, state.isSigned(), target, targetScales));
      return;
    }
    work.add(new Move.Copy(source, target));
    if (sourceScales != null && targetScales != null) {
      work.add(new Move.Copy(sourceScales, targetScales));
    }
  }

  /** Such a state belongs to a whole tensor, and is loaded with the first of its elements. */
  private void shapedState(StateSpec state) {
    if (piece.size() != slot.size()) {
      throw refuse("is cut into parts in the files, but its '" + state.name() + "' must be whole");
    }
    Span target = requireNonNull(slot.buffers().get(state.name()));
    Entry entry = required(take(state.name(), target.size(), DType.F32), state.name());
    for (long done = 0; first == 0 && done < target.size(); done += Move.MAX_SIZE) {
      Range source = new Range(file, entry, done, Math.min(Move.MAX_SIZE, target.size() - done));
      work.check(new SavedState(source, null), state.isSigned());
      work.add(new Move.Copy(source, target.slice(done, source.size())));
    }
  }

  private @Nullable Range claim(String buffer, DType... types) {
    return claim(buffer, 1, types);
  }

  /** Takes the shared part of a tensor that has one element for each {@code per} of the piece. */
  private @Nullable Range claim(String buffer, int per, DType... types) {
    Entry entry = take(buffer, Math.ceilDiv(piece.size(), per), types);
    return entry == null
        ? null
        : new Range(file, entry, (first - piece.first()) / per, Math.ceilDiv(size, per));
  }

  private @Nullable Entry take(String buffer, long expected, DType... types) {
    Entry entry = unclaimed.remove(buffer);
    if (entry != null && (!List.of(types).contains(entry.type()) || entry.size() != expected)) {
      throw refuse(
          "has a '%s' of %d %s elements; it must have %d, of a type in %s"
              .formatted(buffer, entry.size(), entry.type(), expected, List.of(types)));
    }
    return entry;
  }

  private Span shared(Span buffer) {
    return shared(buffer, 1);
  }

  private Span shared(Span buffer, int per) {
    return buffer.slice((first - slot.firstElement()) / per, Math.ceilDiv(size, per));
  }

  private <T> T required(@Nullable T found, String buffer) {
    if (found == null) {
      throw refuse("has no '" + buffer + "' in the file, and the optimizer needs it");
    }
    return found;
  }

  private Refusal refuse(String cause) {
    return new Refusal("parameter " + Refusal.quote(piece.name()) + " " + cause);
  }

  private static Refusal differs(Piece piece, String what, String saved, String own) {
    return new Refusal(
        "parameter %s has the %s %s in the file, but '%s' in the optimizer"
            .formatted(Refusal.quote(piece.name()), what, Refusal.quote(saved), own));
  }
}
