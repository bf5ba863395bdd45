package dev.descent.internal.checkpoint;

import dev.descent.internal.checkpoint.BlockWriter.Item;
import java.io.IOException;
import java.nio.channels.Channels;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/**
 * A model's folder as Hugging Face lays it out: one file, or shards with an index. Readers take the
 * one file if both exist.
 *
 * <p>A save is committed by one rename or deletion, before which the folder holds the old weights
 * and after which it holds the new. It touches no file but those of the weights. A symbolic link is
 * replaced and not followed, since its target may be a file of the hub's cache.
 */
final class WeightFolder {
  static final String SINGLE = "model.safetensors";
  static final String INDEX = SINGLE + ".index.json";

  private static final System.Logger LOG = System.getLogger(WeightFolder.class.getName());
  private static final Pattern SHARD =
      Pattern.compile("model-[0-9]{5,}-of-[0-9]{5,}(-[0-9a-f]{16})?\\.safetensors");

  private final Path folder;

  WeightFolder(Path folder) {
    this.folder = folder;
  }

  /** Replaces the weights, and makes the folder if it is missing. */
  void replace(Map<String, String> metadata, List<Item> items, long maxShardBytes)
      throws IOException {
    refuseHubCache();
    if (!Files.isDirectory(folder)) {
      Files.createDirectories(folder);
    }
    List<List<Item>> shards = split(items, maxShardBytes);
    try (FolderLock _ = FolderLock.acquire(folder)) {
      if (shards.size() == 1) {
        write(SINGLE, metadata, items);
        Files.deleteIfExists(folder.resolve(INDEX));
        removeShardsExcept(List.of());
      } else {
        writeShards(metadata, shards);
      }
    }
  }

  /**
   * Every program that asks for a published model gets its snapshot, {@code
   * models--ORG--NAME/snapshots/COMMIT}, and none checks it again.
   */
  private void refuseHubCache() throws IOException {
    Path existing = folder.toAbsolutePath();
    while (!Files.exists(existing) && existing.getParent() != null) {
      existing = existing.getParent();
    }
    Path real = existing.toRealPath();
    for (int i = 1; i < real.getNameCount(); i++) {
      if (real.getName(i).endsWith("snapshots")
          && real.getName(i - 1).toString().startsWith("models--")) {
        throw new BadCheckpointException(
            "it is in Hugging Face's cache, where it would pass for the published model; choose another folder");
      }
    }
  }

  /** If the old shards have the usual names, the new ones get others until they are committed. */
  private void writeShards(Map<String, String> metadata, List<List<Item>> shards)
      throws IOException {
    List<String> usual = names(shards.size(), "");
    boolean taken =
        usual.stream().anyMatch(n -> Files.exists(folder.resolve(n), LinkOption.NOFOLLOW_LINKS));
    List<String> names =
        taken
            ? names(shards.size(), "-%016x".formatted(ThreadLocalRandom.current().nextLong()))
            : usual;
    try {
      for (int i = 0; i < names.size(); i++) {
        write(names.get(i), metadata, shards.get(i));
      }
      writeIndex(names, shards);
    } catch (IOException | RuntimeException | Error e) {
      names.forEach(this::remove);
      throw e;
    }
    Files.deleteIfExists(folder.resolve(SINGLE));
    removeShardsExcept(names);
    if (taken) {
      rename(names, usual, shards);
    }
  }

  /** Fills each shard in turn, in the model's order. */
  private static List<List<Item>> split(List<Item> items, long maxShardBytes) {
    List<List<Item>> shards = new ArrayList<>();
    long bytes = 0;
    for (Item item : items) {
      if (shards.isEmpty() || (bytes > 0 && item.bytes() > Math.max(0, maxShardBytes - bytes))) {
        shards.add(new ArrayList<>());
        bytes = 0;
      }
      shards.getLast().add(item);
      bytes += item.bytes();
    }
    return shards;
  }

  private static List<String> names(int count, String id) {
    return IntStream.rangeClosed(1, count)
        .mapToObj(i -> String.format(Locale.ROOT, "model-%05d-of-%05d%s.safetensors", i, count, id))
        .toList();
  }

  private void write(String name, Map<String, String> metadata, List<Item> items)
      throws IOException {
    AtomicFile.replaceEntry(
        folder.resolve(name), channel -> BlockWriter.write(channel, metadata, items));
  }

  private void writeIndex(List<String> names, List<List<Item>> shards) throws IOException {
    Map<String, String> files = new TreeMap<>();
    for (int i = 0; i < names.size(); i++) {
      for (Item item : shards.get(i)) {
        files.put(item.key(), names.get(i));
      }
    }
    long bytes = shards.stream().flatMap(List::stream).mapToLong(Item::bytes).sum();
    byte[] text = WeightIndex.encode(files, bytes);
    AtomicFile.replaceEntry(
        folder.resolve(INDEX), channel -> Channels.newOutputStream(channel).write(text));
  }

  /**
   * Gives the shards their usual names, now that the old ones are gone. Hard links keep both names
   * valid until the index has changed. A file system without them keeps the present names.
   */
  private void rename(List<String> present, List<String> usual, List<List<Item>> shards) {
    try {
      for (int i = 0; i < usual.size(); i++) {
        Files.createLink(folder.resolve(usual.get(i)), folder.resolve(present.get(i)));
      }
      AtomicFile.syncFolder(folder);
      writeIndex(usual, shards);
      removeShardsExcept(usual);
    } catch (IOException | UnsupportedOperationException e) {
      LOG.log(System.Logger.Level.DEBUG, "The shards in " + folder + " keep their names", e);
      removeShardsExcept(present);
    }
  }

  /** Removes the shards of earlier and of killed saves. The save is whole even if this fails. */
  private void removeShardsExcept(List<String> kept) {
    AtomicFile.syncFolder(folder); // The commit must reach the disk first.
    try (DirectoryStream<Path> entries = Files.newDirectoryStream(folder)) {
      for (Path entry : entries) {
        String name = entry.getFileName().toString();
        if (SHARD.matcher(name).matches() && !kept.contains(name)) {
          remove(name);
        }
      }
    } catch (IOException e) {
      LOG.log(System.Logger.Level.WARNING, "Cannot remove old shards from {0}: {1}", folder, e);
    }
  }

  private void remove(String name) {
    try {
      Files.deleteIfExists(folder.resolve(name));
    } catch (IOException e) {
      LOG.log(System.Logger.Level.WARNING, "Cannot remove an unused shard: {0}", e);
    }
  }
}
