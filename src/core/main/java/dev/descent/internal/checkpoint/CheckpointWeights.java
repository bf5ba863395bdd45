package dev.descent.internal.checkpoint;

import static dev.descent.internal.checkpoint.BadCheckpointException.quote;

import dev.descent.DType;
import dev.descent.internal.plan.BufferSpec;
import dev.descent.internal.plan.Layout;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Finds the weights, or their averages, in a checkpoint that any rule has saved. */
final class CheckpointWeights {
  private static final String ITERATE_AVERAGE = "iterateAverage";
  private static final String ITERATE_OFFSET = "iterateOffset";

  private final CheckpointFile file;
  private final Piece piece;

  private CheckpointWeights(CheckpointFile file, Piece piece) {
    this.file = file;
    this.piece = piece;
  }

  /** Returns the parameters, and the first file's buffers, by name. */
  static Map<String, SavedWeight> read(List<CheckpointFile> files, boolean average) {
    Map<String, SavedWeight> weights = new LinkedHashMap<>();
    boolean anyAverage = false;
    for (CheckpointFile file : files) {
      file.requireSameStep(files.getFirst());
      for (Piece piece : file.manifest().pieces()) {
        CheckpointWeights saved = new CheckpointWeights(file, piece);
        StoredWeight<FileRange> mean = average ? saved.average() : null;
        anyAverage |= mean != null;
        // An average starts at a parameter's first step.
        StoredWeight<FileRange> stored = mean != null && piece.steps() > 0 ? mean : saved.weight();
        weights
            .computeIfAbsent(
                piece.name(), n -> new SavedWeight(n, piece.shape(), new ArrayList<>()))
            .runs()
            .add(new SavedWeight.Run(piece.first(), stored));
      }
    }
    if (average && !anyAverage) {
      throw new BadCheckpointException("its run kept no average of the weights");
    }
    weights.values().forEach(w -> w.runs().sort(Comparator.comparingLong(SavedWeight.Run::first)));
    CheckpointFile first = files.getFirst();
    first.modelBuffers().forEach((n, e) -> weights.put(n, SavedWeight.of(n, first.data(), e)));
    return weights;
  }

  private StoredWeight<FileRange> weight() {
    if (piece.weightChecksum() != null) {
      throw new BadCheckpointException("it holds state alone, as saveState writes, and no weights");
    }
    FileRange value = find(Piece.WEIGHT, DType.F32, DType.BF16, DType.F16);
    if (value == null) {
      throw new BadCheckpointException("parameter " + quote(piece.name()) + " has no weight");
    }
    BufferSpec master = file.master(piece, value.type());
    return new StoredWeight<>(value, master == null ? null : find(master.name(), master.type()));
  }

  /** Returns what {@code swapInAverage} would show, or null if the parameter has no average. */
  private @Nullable StoredWeight<FileRange> average() {
    for (String buffer : List.of(Layout.AVERAGE, ITERATE_AVERAGE)) {
      FileRange average = find(buffer, DType.F32);
      if (average != null) {
        return new StoredWeight<>(average, null);
      }
    }
    FileRange offset = find(ITERATE_OFFSET, DType.F32);
    if (offset == null) {
      return null;
    }
    StoredWeight<FileRange> weight = weight();
    return new StoredWeight<>(weight.value(), weight.master(), offset, (float) (1 - 1 / beta1()));
  }

  private double beta1() {
    String text = file.manifest().settings().latest(piece.group() + ".beta1");
    try {
      double beta1 = Double.parseDouble(String.valueOf(text));
      if (beta1 > 0 && beta1 < 1) {
        return beta1;
      }
    } catch (NumberFormatException _) {
      // Refused below, as a number out of range is.
    }
    throw new BadCheckpointException(
        "it holds no valid beta1 for parameter %s, which its average is computed from"
            .formatted(quote(piece.name())));
  }

  private @Nullable FileRange find(String buffer, DType... types) {
    TensorEntry entry = file.tensors(piece).get(buffer);
    return entry == null
        ? null
        : new FileRange(file.data(), piece.checked(buffer, entry, piece.size(), types));
  }
}
