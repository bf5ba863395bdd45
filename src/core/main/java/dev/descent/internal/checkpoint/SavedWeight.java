package dev.descent.internal.checkpoint;

import static dev.descent.internal.checkpoint.BadCheckpointException.quote;

import dev.descent.DType;
import dev.descent.ModelTensor.Role;
import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.UnaryOperator;

/**
 * One tensor of a model in one file, or in pieces in the files of a sharded checkpoint.
 *
 * @param runs by their first elements
 */
record SavedWeight(String name, List<Long> shape, List<Run> runs) {
  /** The elements of the whole tensor from {@code first} on. */
  record Run(long first, StoredWeight<FileRange> stored) implements Coverage.Part {
    @Override
    public long end() {
      return first + stored.value().size();
    }
  }

  /** Describes a tensor that lies whole in a file, with no master. */
  static SavedWeight of(String name, SafetensorsFile file, TensorEntry entry) {
    StoredWeight<FileRange> stored = new StoredWeight<>(new FileRange(file, entry), null);
    return new SavedWeight(name, entry.shape(), List.of(new Run(0, stored)));
  }

  /** Returns the first run's tensor, which has the type of all. */
  TensorEntry entry() {
    return runs.getFirst().stored().value().entry();
  }

  /** Checks that this fits a tensor of the model, and plans the copies into it. */
  void plan(ModelWeight target, LoadPlan plan) {
    checkFit(target);
    Coverage.plan(
        name,
        runs,
        target.first(),
        target.own().size(),
        (run, first, end) ->
            planRun(
                run.stored().map(all -> all.slice(first - run.first(), end - first)),
                target,
                all -> all.slice(first - target.first(), end - first),
                plan));
  }

  /** Returns whether another tensor has the same type and bytes, as a copy of a tied weight has. */
  boolean isCopyOf(SavedWeight other) {
    if (!shape.equals(other.shape)
        || !entry().dtype().equals(other.entry().dtype())
        || runs.size() != other.runs.size()) {
      return false;
    }
    try (BlockReader left = new BlockReader(false);
        BlockReader right = new BlockReader(false)) {
      for (int i = 0; i < runs.size(); i++) {
        FileRange a = runs.get(i).stored().value();
        FileRange b = other.runs.get(i).stored().value();
        if (a.size() != b.size()) {
          return false;
        }
        for (long done = 0; !a.equals(b) && done < a.size(); done += CopyOp.MAX_SIZE) {
          long size = Math.min(CopyOp.MAX_SIZE, a.size() - done);
          MemorySegment bytes = left.fetchUnbuffered(a.slice(done, size)).memory();
          if (bytes.mismatch(right.fetchUnbuffered(b.slice(done, size)).memory()) >= 0) {
            return false;
          }
        }
      }
    }
    return true;
  }

  /** The type comes first, since a quantized weight is often packed into another shape. */
  private void checkFit(ModelWeight target) {
    TensorEntry entry = entry();
    DType type = target.whole().type();
    boolean converts = entry.type().isFloating() && type.isFloating();
    if (!entry.isReadable() || (entry.type() != type && !converts)) {
      boolean quantized = target.role() != Role.BUFFER && type.isFloating();
      throw new BadCheckpointException(
          "%s has the type %s in the file, but %s in the model%s"
              .formatted(
                  target.describe(),
                  quote(entry.dtype()),
                  type,
                  quantized
                      ? ". Descent cannot load quantized weights; use the original model"
                      : ""));
    }
    if (!shape.equals(target.shape())) {
      throw new BadCheckpointException(
          "%s has the shape %s in the file, but %s in the model"
              .formatted(target.describe(), shape, target.shape()));
    }
    if (target.whole().memory().isReadOnly()) {
      throw new BadCheckpointException(target.describe() + " is read-only in the model");
    }
  }

  private static void planRun(
      StoredWeight<FileRange> saved, ModelWeight target, UnaryOperator<Span> slice, LoadPlan plan) {
    Span weight = slice.apply(target.own());
    Span master = target.master() == null ? null : slice.apply(target.master());
    FileRange value = saved.value();
    DType type = weight.type();
    plan.check(
        value,
        target.role() == Role.BUFFER
            ? ValueChecks::requireNoNaN
            : (values, key) -> ValueChecks.requireFit(values, key, type));
    if (value.type() != type
        || saved.offset() != null
        || (saved.master() != null && master != null)) {
      plan.add(new CopyOp.ConvertWeight(saved, weight, master));
      return;
    }
    plan.add(new CopyOp.Exact(value, weight));
    if (master != null) {
      plan.clear(master);
    }
  }
}
