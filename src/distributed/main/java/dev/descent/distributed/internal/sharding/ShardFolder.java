package dev.descent.distributed.internal.sharding;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.descent.CheckpointException;
import dev.descent.internal.checkpoint.AtomicFile;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.channels.Channels;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.ThreadLocalRandom;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * A folder with one checkpoint file for each worker. Each save writes files of new names, and they
 * count from the moment that the manifest, which is replaced in one step, names them.
 */
public record ShardFolder(Path path) {
  private static final System.Logger LOG = System.getLogger(ShardFolder.class.getName());
  private static final String MANIFEST = "manifest.txt";
  private static final int MAX_MANIFEST_BYTES = 1 << 20;
  private static final Pattern CONTENT =
      Pattern.compile(
          "\\uFEFF?descent-shards 1\\s+workers ([1-9][0-9]{0,3})\\s+id ([0-9a-f]{16})\\s*"
              + "(?:batches((?: [0-9]{1,9})++)\\s*)?");
  private static final Pattern SHARD =
      Pattern.compile("shard-[0-9]{5}-of-[0-9]{5}-([0-9a-f]{16})\\.safetensors");

  /**
   * Names the files of one save.
   *
   * @param batchSizes how many parameters each call added, or nothing if one call added all
   */
  public record Manifest(int workers, String id, List<Integer> batchSizes) {
    static Manifest parse(String text) {
      Matcher fields = CONTENT.matcher(text);
      if (!fields.matches()) {
        throw new IllegalArgumentException("Not a manifest");
      }
      List<Integer> batchSizes =
          fields.group(3) == null
              ? List.of()
              : Stream.of(fields.group(3).strip().split(" ", -1)).map(Integer::valueOf).toList();
      return new Manifest(Integer.parseInt(fields.group(1)), fields.group(2), batchSizes);
    }

    String text() {
      String sizes = batchSizes.stream().map(size -> " " + size).collect(Collectors.joining());
      return "descent-shards 1\nworkers "
          + workers
          + "\nid "
          + id
          + "\n"
          + (sizes.isEmpty() ? "" : "batches" + sizes + "\n");
    }
  }

  public boolean isComplete() {
    return Files.exists(path.resolve(MANIFEST));
  }

  /** Makes room for a new save, and returns its manifest. */
  Manifest begin(int workers, List<Integer> batchSizes) {
    try {
      if (!Files.isDirectory(path)) {
        Files.createDirectory(path);
      }
    } catch (IOException e) {
      throw new UncheckedIOException("Cannot make the folder " + path + " for the shards: " + e, e);
    }
    sweep();
    String id = "%016x".formatted(ThreadLocalRandom.current().nextLong());
    return new Manifest(workers, id, batchSizes.size() > 1 ? batchSizes : List.of());
  }

  Path file(Manifest manifest, int rank) {
    return path.resolve(
        String.format(
            Locale.ROOT,
            "shard-%05d-of-%05d-%s.safetensors",
            rank,
            manifest.workers(),
            manifest.id()));
  }

  public List<Path> files(Manifest manifest) {
    return IntStream.range(0, manifest.workers()).mapToObj(rank -> file(manifest, rank)).toList();
  }

  /** Makes a save the one that counts. */
  void commit(Manifest manifest) {
    for (Path file : files(manifest)) {
      if (!Files.exists(file)) {
        throw new CheckpointException(
            "Cannot save %s: worker 0 cannot see %s; all workers must save to one shared folder"
                .formatted(path, file.getFileName()));
      }
    }
    try {
      AtomicFile.replace(
          path.resolve(MANIFEST),
          channel -> Channels.newOutputStream(channel).write(manifest.text().getBytes(UTF_8)));
    } catch (IOException e) {
      throw new UncheckedIOException("Cannot save " + path + ": " + e, e);
    }
  }

  /** Returns the manifest of the save that counts. */
  public Manifest current() {
    if (Files.isDirectory(path) && !isComplete()) {
      throw new CheckpointException(
          "Cannot load %s: it has no %s, so no save there was completed".formatted(path, MANIFEST));
    }
    try (InputStream in = Files.newInputStream(path.resolve(MANIFEST))) {
      return Manifest.parse(new String(in.readNBytes(MAX_MANIFEST_BYTES), UTF_8));
    } catch (IllegalArgumentException e) {
      throw new CheckpointException(
          "Cannot load %s: its %s is damaged, or is from a newer Descent"
              .formatted(path, MANIFEST));
    } catch (IOException e) {
      throw new UncheckedIOException("Cannot load " + path + ": " + e, e);
    }
  }

  /** Removes the shards of earlier and of unfinished saves. When in doubt, it leaves them. */
  void sweep() {
    try (DirectoryStream<Path> entries = Files.newDirectoryStream(path)) {
      String kept = Files.notExists(path.resolve(MANIFEST)) ? "" : current().id();
      for (Path entry : entries) {
        Matcher shard = SHARD.matcher(entry.getFileName().toString());
        if (shard.matches() && !shard.group(1).equals(kept)) {
          Files.deleteIfExists(entry);
        }
      }
    } catch (IOException | UncheckedIOException | CheckpointException e) {
      LOG.log(System.Logger.Level.WARNING, "Cannot remove old shards from {0}: {1}", path, e);
    }
  }
}
