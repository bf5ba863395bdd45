package dev.descent.internal.checkpoint;

import static dev.descent.internal.checkpoint.BadCheckpointException.quote;

import dev.descent.DType;
import dev.descent.Storage;
import dev.descent.internal.plan.BufferSpec;
import dev.descent.internal.plan.WeightFormat;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** A safetensors file read as a checkpoint: its manifest, and its tensors by what they hold. */
final class CheckpointFile implements AutoCloseable {
  /** Starts the key of each of the model's buffers. */
  static final String MODEL_BUFFER = "model-buffer/";

  private final SafetensorsFile data;
  private final Manifest manifest;
  private final Set<String> frozen;

  /** By parameter, and then by buffer. */
  private final Map<String, Map<String, TensorEntry>> tensors = new HashMap<>();

  private final Map<String, TensorEntry> modelBuffers = new LinkedHashMap<>();

  CheckpointFile(SafetensorsFile data) {
    this.data = data;
    try {
      Manifest.checkVersion(data.metadata());
      manifest = Manifest.decode(data.metadata());
      frozen = Manifest.frozen(data.metadata());
      manifest.pieces().forEach(piece -> tensors.put(piece.name(), new HashMap<>()));
      data.entries().forEach(this::index);
    } catch (BadCheckpointException rejection) {
      throw rejection.ofLoading(data.path());
    }
  }

  /** Opens one of a checkpoint's files, whose index among them is {@code number}. */
  static CheckpointFile open(Path path, int number) {
    SafetensorsFile data = SafetensorsFile.open(path, number);
    try {
      return new CheckpointFile(data);
    } catch (RuntimeException | Error e) {
      data.close();
      throw e;
    }
  }

  SafetensorsFile data() {
    return data;
  }

  Path path() {
    return data.path();
  }

  Manifest manifest() {
    return manifest;
  }

  /** Returns whether a parameter was frozen, so that either side of a load may lack it. */
  boolean wasFrozen(String name) {
    return frozen.contains(name);
  }

  /** Returns a piece's tensors by the names of their buffers. */
  Map<String, TensorEntry> tensors(Piece piece) {
    return tensors.getOrDefault(piece.name(), Map.of());
  }

  /** Describes the tensor that completes a piece's 16-bit weight, in whichever storage it has. */
  @Nullable BufferSpec master(Piece piece, DType weight) {
    for (Storage storage : Storage.values()) {
      BufferSpec master = WeightFormat.of(weight, storage).extra(piece.size());
      if (master != null && tensors(piece).containsKey(master.name())) {
        return master;
      }
    }
    return null;
  }

  /** Returns the model's buffers, such as batch-norm statistics, by name. */
  Map<String, TensorEntry> modelBuffers() {
    return modelBuffers;
  }

  /** Throws unless this shard and the first have the same counters. */
  void requireSameStep(CheckpointFile first) {
    if (!manifest.progress().equals(first.manifest.progress())) {
      throw new BadCheckpointException("it was not saved at the same step as " + first.path())
          .ofLoading(path());
    }
  }

  @Override
  public void close() {
    data.close();
  }

  private void index(TensorEntry entry) {
    String key = entry.key();
    if (!entry.hasKnownType()) {
      throw new BadCheckpointException(
          "the tensor %s has the type %s, which no checkpoint holds"
              .formatted(quote(key), quote(entry.dtype())));
    }
    if (key.startsWith(MODEL_BUFFER)) {
      modelBuffers.put(key.substring(MODEL_BUFFER.length()), entry);
      return;
    }
    int slash = key.indexOf('/');
    Map<String, TensorEntry> buffers = slash < 0 ? null : tensors.get(key.substring(slash + 1));
    if (buffers == null) {
      throw new BadCheckpointException("the tensor " + quote(key) + " belongs to no parameter");
    }
    buffers.put(key.substring(0, slash), entry);
  }
}
