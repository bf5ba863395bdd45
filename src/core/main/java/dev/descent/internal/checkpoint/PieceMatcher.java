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

/** Checks that a saved piece fits a slot, and plans the copies for the elements that they share. */
final class PieceMatcher {
  private final CheckpointFile file;
  private final Piece piece;
  private final Slot slot;
  private final long first;
  private final long size;
  private final Map<String, TensorEntry> unclaimed;
  private final LoadPlan loadPlan;

  private PieceMatcher(
      CheckpointFile file, Piece piece, Slot slot, long first, long end, LoadPlan loadPlan) {
    this.loadPlan = loadPlan;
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
    String rule = slot.layout().rule().savedName();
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
  static void plan(
      CheckpointFile file, Piece piece, Slot slot, long first, long end, LoadPlan loadPlan) {
    PieceMatcher matcher = new PieceMatcher(file, piece, slot, first, end, loadPlan);
    matcher.weight();
    matcher.master();
    matcher.average();
    matcher.rateHistory();
    for (StateSpec state : slot.layout().rule().states()) {
      if (state.used() && state.isPerElement()) {
        matcher.state(state);
      } else if (state.isKeptFor(slot.shape())) {
        matcher.shapedState(state);
      }
    }
    if (!matcher.unclaimed.isEmpty()) {
      String name = new TreeSet<>(matcher.unclaimed.keySet()).first();
      throw matcher.refuse(
          "has "
              + BadCheckpointException.quote(name)
              + " in the file, which the optimizer's rule does not keep");
    }
  }

  private void weight() {
    if (piece.weightChecksum() == null) {
      FileRange source = claim(Piece.WEIGHT, slot.weight().type());
      loadPlan.add(new CopyOp.Exact(required(source, Piece.WEIGHT), shared(slot.weight())));
    }
  }

  private void master() {
    BufferSpec saved = file.master(piece, slot.weight().type());
    FileRange source = saved == null ? null : claim(saved.name(), saved.type());
    Span extra = slot.extra();
    if (extra == null) {
      return;
    }
    Span target = shared(extra);
    if (source == null) {
      loadPlan.clear(target);
    } else if (source.type() == target.type()) {
      loadPlan.add(new CopyOp.Exact(source, target));
    } else {
      loadPlan.add(new CopyOp.ConvertMaster(source, target));
    }
  }

  private void average() {
    FileRange source = claim(Layout.AVERAGE, DType.F32);
    Span target = slot.buffers().get(Layout.AVERAGE);
    if (source != null && target != null) {
      loadPlan.add(new CopyOp.Exact(source, shared(target)));
    } else if (target != null) {
      loadPlan.startAverage(shared(slot.weight()), shared(target));
    } else if (source != null) {
      loadPlan.dropAverage();
    }
  }

  /** All pieces of a parameter have the same history, so a slot takes it from its first piece. */
  private void rateHistory() {
    BufferSpec spec = RateHistory.BUFFER;
    Span target = slot.buffers().get(spec.name());
    if (target != null) {
      TensorEntry entry = required(take(spec.name(), spec.size(), spec.type()), spec.name());
      if (first == slot.firstElement()) {
        FileRange source = new FileRange(file.data(), entry, 0, spec.size());
        loadPlan.check(new SavedState(source, null), false);
        loadPlan.add(new CopyOp.Exact(source, target));
      }
    }
  }

  private void state(StateSpec state) {
    DType codes = state.isSigned() ? DType.I8 : DType.U8;
    DType scales = file.manifest().version() == 1 ? DType.F32 : DType.I32;
    FileRange source = required(claim(state.name(), DType.F32, DType.BF16, codes), state.name());
    FileRange sourceScales =
        source.type() == codes
            ? required(claim(state.scaleName(), Layout.BLOCK, scales), state.scaleName())
            : null;
    SavedState saved = new SavedState(source, sourceScales);
    loadPlan.check(saved, state.isSigned());
    Span target = shared(requireNonNull(slot.buffers().get(state.name())));
    Span allScales = slot.buffers().get(state.scaleName());
    Span targetScales = allScales == null ? null : shared(allScales, Layout.BLOCK);
    if (source.type() != target.type() || saved.isVersion1Compact()) {
      loadPlan.add(new CopyOp.ConvertState(saved, state.isSigned(), target, targetScales));
      return;
    }
    loadPlan.add(new CopyOp.Exact(source, target));
    if (sourceScales != null && targetScales != null) {
      loadPlan.add(new CopyOp.Exact(sourceScales, targetScales));
    }
  }

  /**
   * Plans a per-row or per-column state. It cannot be split, so it loads with the first elements.
   */
  private void shapedState(StateSpec state) {
    if (piece.size() != slot.size()) {
      throw refuse("is cut into parts in the files, but its '" + state.name() + "' must be whole");
    }
    Span target = requireNonNull(slot.buffers().get(state.name()));
    TensorEntry entry = required(take(state.name(), target.size(), DType.F32), state.name());
    if (first == 0) {
      FileRange source = new FileRange(file.data(), entry);
      loadPlan.check(new SavedState(source, null), state.isSigned());
      loadPlan.add(new CopyOp.Exact(source, target));
    }
  }

  private @Nullable FileRange claim(String buffer, DType... types) {
    return claim(buffer, 1, types);
  }

  /**
   * Marks a saved buffer as used, and returns the part to load, or null if the file lacks it. The
   * buffer has one value for every {@code per} elements of the piece.
   */
  private @Nullable FileRange claim(String buffer, int per, DType... types) {
    TensorEntry entry = take(buffer, Math.ceilDiv(piece.size(), per), types);
    return entry == null
        ? null
        : new FileRange(file.data(), entry, (first - piece.first()) / per, Math.ceilDiv(size, per));
  }

  private @Nullable TensorEntry take(String buffer, long expected, DType... types) {
    TensorEntry entry = unclaimed.remove(buffer);
    return entry == null ? null : piece.checked(buffer, entry, expected, types);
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

  private BadCheckpointException refuse(String cause) {
    return new BadCheckpointException(
        "parameter " + BadCheckpointException.quote(piece.name()) + " " + cause);
  }

  private static BadCheckpointException differs(
      Piece piece, String what, String saved, String own) {
    return new BadCheckpointException(
        "parameter %s has the %s %s in the file, but '%s' in the optimizer"
            .formatted(
                BadCheckpointException.quote(piece.name()),
                what,
                BadCheckpointException.quote(saved),
                own));
  }
}
