package dev.descent.internal.checkpoint;

import static dev.descent.internal.checkpoint.BadCheckpointException.quote;

import dev.descent.CheckpointException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * The open files at a path that holds a model's weights: a safetensors file, an index, a Hugging
 * Face folder, a checkpoint, or a folder that workers have saved.
 */
final class WeightFiles implements AutoCloseable {
  /** How often to start again because a save has replaced the files while they were opened. */
  private static final int MAX_ATTEMPTS = 20;

  /** The files that stand for a folder. Replacing one of them commits a save. */
  private static final List<String> ENTRY_FILES =
      List.of(WeightFolder.SINGLE, WeightFolder.INDEX, ShardFolder.MANIFEST);

  private final List<SafetensorsFile> files = new ArrayList<>();
  private final Map<String, SavedWeight> weights = new LinkedHashMap<>();
  private Map<String, String> metadata = Map.of();

  private WeightFiles() {}

  /** Opens the files of one save, even if another is replacing them. */
  static WeightFiles open(Path path, boolean average) {
    for (int attempt = 1; ; attempt++) {
      WeightFiles opened = new WeightFiles();
      List<Object> before = version(path);
      try {
        opened.read(path, average);
        if (before.equals(version(path))) {
          return opened;
        }
        throw new BadCheckpointException("other saves keep replacing it").ofLoading(path);
      } catch (CheckpointException | UncheckedIOException e) {
        opened.close();
        if (attempt == MAX_ATTEMPTS || before.equals(version(path))) {
          throw e;
        }
      } catch (RuntimeException | Error e) {
        opened.close();
        throw e;
      }
    }
  }

  List<SafetensorsFile> files() {
    return files;
  }

  /** Returns the tensors by name. */
  Map<String, SavedWeight> weights() {
    return weights;
  }

  /** Returns the caller's own metadata of a checkpoint, or all the metadata of another file. */
  Map<String, String> metadata() {
    return metadata;
  }

  /**
   * Returns the tied names that the files leave out, each with the name that they hold its tensor
   * under. Python's {@code safetensors.torch.save_model} records them so.
   */
  Map<String, String> ties() {
    Map<String, String> ties = new LinkedHashMap<>();
    files.stream().filter(file -> !file.isCheckpoint()).forEach(f -> ties.putAll(f.metadata()));
    ties.remove(WeightExport.FORMAT_KEY);
    ties.keySet().removeIf(weights::containsKey);
    ties.values().removeIf(kept -> !weights.containsKey(kept));
    return ties;
  }

  @Override
  public void close() {
    files.forEach(SafetensorsFile::close);
  }

  /** Returns a value that changes whenever a save to the path's folder is committed. */
  private static List<Object> version(Path path) {
    Stream<Path> lists =
        Files.isDirectory(path)
            ? ENTRY_FILES.stream().map(path::resolve)
            : Stream.of(path).filter(WeightFiles::namesOtherFiles);
    return lists.map(WeightFiles::identity).toList();
  }

  private static Object identity(Path file) {
    try {
      BasicFileAttributes attributes = Files.readAttributes(file, BasicFileAttributes.class);
      return Arrays.asList(attributes.fileKey(), attributes.lastModifiedTime());
    } catch (IOException _) {
      return "unreadable"; // Opening it says why, if it is needed.
    }
  }

  private static boolean namesOtherFiles(Path file) {
    return file.endsWith(ShardFolder.MANIFEST) || file.toString().endsWith(".json");
  }

  private void read(Path path, boolean average) {
    Path start = path;
    try {
      start = Files.isDirectory(path) ? findIn(path) : path;
      if (start.endsWith(ShardFolder.MANIFEST)) {
        ShardFolder folder = new ShardFolder(start.resolveSibling(""));
        folder.files(folder.current()).forEach(this::add);
      } else if (namesOtherFiles(start)) {
        readShards(WeightIndex.read(start));
      } else if (!add(start).isCheckpoint()) {
        weights.putAll(weightsOf(files.getFirst()));
      }
      metadata = files.getFirst().metadata();
      if (files.getFirst().isCheckpoint()) {
        List<CheckpointFile> checkpoint = files.stream().map(CheckpointFile::new).toList();
        metadata = checkpoint.getFirst().manifest().metadata();
        weights.putAll(CheckpointWeights.read(checkpoint, average));
      } else if (average) {
        throw new BadCheckpointException("it is not a Descent checkpoint, so it has no average");
      }
    } catch (BadCheckpointException rejection) {
      throw rejection.ofLoading(start);
    } catch (IOException e) {
      throw SafetensorsFile.failure(start, e);
    }
  }

  private SafetensorsFile add(Path file) {
    files.add(SafetensorsFile.open(file, files.size()));
    return files.getLast();
  }

  private void readShards(Map<String, Path> index) {
    Map<Path, Map<String, SavedWeight>> shards = new HashMap<>();
    index.forEach(
        (name, shard) -> {
          SavedWeight weight = shards.computeIfAbsent(shard, _ -> weightsOf(add(shard))).get(name);
          if (weight == null) {
            throw new BadCheckpointException(
                "it lists the tensor %s in %s, which does not hold it"
                    .formatted(quote(name), quote(shard.getFileName().toString())));
          }
          weights.put(name, weight);
        });
  }

  private static Map<String, SavedWeight> weightsOf(SafetensorsFile file) {
    Map<String, SavedWeight> held = new LinkedHashMap<>();
    file.entries().forEach(e -> held.put(e.key(), SavedWeight.of(e.key(), file, e)));
    return held;
  }

  /** Returns the file that stands for a folder. As in transformers, one file wins over an index. */
  private static Path findIn(Path folder) throws IOException {
    List<String> names;
    try (Stream<Path> entries = Files.list(folder)) {
      names = entries.map(entry -> entry.getFileName().toString()).sorted().toList();
    }
    List<String> found = new ArrayList<>(ENTRY_FILES);
    found.retainAll(names);
    if (found.contains(WeightFolder.SINGLE)) {
      found.remove(WeightFolder.INDEX);
    }
    for (String suffix : List.of(".safetensors.index.json", ".safetensors")) {
      if (found.isEmpty()) {
        names.stream().filter(n -> n.endsWith(suffix) && !n.startsWith(".")).forEach(found::add);
      }
    }
    if (found.size() > 1) {
      throw new BadCheckpointException(
          "it holds %s and %s, and no index of both; give the path of the one to load"
              .formatted(quote(found.get(0)), quote(found.get(1))));
    }
    if (found.isEmpty()) {
      throw new BadCheckpointException(
          "it holds no safetensors file"
              + names.stream()
                  .filter(name -> name.matches(".*\\.(bin|pt|pth|ckpt|pkl)"))
                  .findFirst()
                  .map(
                      name ->
                          ". %s is probably a pickle file; convert it in Python with safetensors.torch.save_file or save_pretrained"
                              .formatted(quote(name)))
                  .orElse(""));
    }
    return folder.resolve(found.getFirst());
  }
}
