package dev.descent.cli.train;

import dev.descent.CheckpointException;
import dev.descent.Optimizer;
import dev.descent.cli.data.Dataset;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;

/** A run's file: the optimizer's checkpoint, with the settings and the epoch as its metadata. */
final class Checkpoint {
  private static final String EPOCH = "epoch";

  private final Path file;
  private final int epochs;
  private final Map<String, String> settings;

  Checkpoint(Path file, TrainOptions options, Dataset data) {
    this.file = file;
    epochs = options.epochs;
    settings = options.settings();
    settings.put(
        "--data",
        "(%,d images, checksum %08x)".formatted(data.train().count(), data.train().checksum()));
  }

  /** Continues from the file if there is one, and returns the epochs that it has done. */
  int resume(Optimizer optimizer) {
    if (!Files.exists(file)) {
      // Saving would say so too, but only after an epoch.
      Path folder = Objects.requireNonNull(file.toAbsolutePath().getParent());
      if (!Files.isDirectory(folder) || !Files.isWritable(folder)) {
        throw new CheckpointException(
            "Cannot save " + file + ": its folder does not exist, or is read-only");
      }
      return 0;
    }
    if (!Files.isRegularFile(file)) { // A sharded folder would load, but could not be saved again.
      throw refuse("it is not a regular file");
    }
    Map<String, String> saved = optimizer.load(file);
    String epoch = saved.getOrDefault(EPOCH, "");
    if (!epoch.matches("\\d{1,9}")) {
      throw refuse("it was not saved by 'descent train'");
    }
    settings.forEach(
        (flag, value) -> {
          if (!value.equals(saved.get(flag))) {
            throw refuse(
                "it was trained with %1$s %2$s, not %1$s %3$s"
                    .formatted(flag, saved.get(flag), value));
          }
        });
    int done = Integer.parseInt(epoch);
    if (done > epochs) {
      throw refuse("it has done %d epochs, which is more than --epochs %d".formatted(done, epochs));
    }
    return done;
  }

  void save(Optimizer optimizer, int epochsDone) {
    Map<String, String> metadata = new LinkedHashMap<>(settings);
    metadata.put(EPOCH, Integer.toString(epochsDone));
    optimizer.save(file, metadata);
  }

  private CheckpointException refuse(String cause) {
    return new CheckpointException("Cannot resume from " + file + ": " + cause);
  }
}
