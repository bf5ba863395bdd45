package dev.descent.internal.checkpoint;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.descent.CheckpointException;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.channels.Channels;
import java.nio.file.DirectoryStream;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * A folder with one checkpoint file for each worker. Each save writes files of new names, and they
 * count from the moment that the manifest, which is replaced in one step, names them. Writers take
 * turns, and a reader whose files a save has removed starts again.
 */
public final class ShardFolder {
  private static final System.Logger LOG = System.getLogger(ShardFolder.class.getName());
  static final String MANIFEST = "manifest.txt";
  private static final int MAX_MANIFEST_BYTES = 1 << 20;
  private static final Pattern CONTENT =
      Pattern.compile(
          "\\uFEFF?descent-shards 1\\s+workers ([1-9][0-9]{0,3})\\s+id ([0-9a-f]{16})\\s*"
              + "(?:batches((?: [0-9]{1,9})++)\\s*)?");
  private static final Pattern SHARD =
      Pattern.compile("shard-[0-9]{5}-of-[0-9]{5}-([0-9a-f]{16})\\.safetensors");

  /**
   * The manifest's content, which names the files of one save.
   *
   * @param batchSizes how many parameters each call added, or nothing if one call added all
   */
  public record Index(int workers, String id, List<Integer> batchSizes) {
    public static Index parse(String text) {
      Matcher fields = CONTENT.matcher(text);
      if (!fields.matches()) {
        throw new IllegalArgumentException("Not a manifest");
      }
      List<Integer> batchSizes =
          fields.group(3) == null
              ? List.of()
              : Stream.of(fields.group(3).strip().split(" ", -1)).map(Integer::valueOf).toList();
      return new Index(Integer.parseInt(fields.group(1)), fields.group(2), batchSizes);
    }

    public String text() {
      String sizes = batchSizes.stream().map(size -> " " + size).collect(Collectors.joining());
      return "descent-shards 1\nworkers "
          + workers
          + "\nid "
          + id
          + "\n"
          + (sizes.isEmpty() ? "" : "batches" + sizes + "\n");
    }
  }

  /** A save in progress, which keeps other writers out until it is closed. */
  public final class Save implements AutoCloseable {
    private final Index index;
    private final FolderLock lock;
    private final String replacedId;

    private Save(Index index, FolderLock lock) {
      this.index = index;
      this.lock = lock;
      replacedId = sweep(_ -> lock.isExclusive());
    }

    public Index index() {
      return index;
    }

    /** Makes this save the one that counts, unless its shards could not be loaded together. */
    public void commit() {
      checkShards(index);
      try {
        AtomicFile.replace(
            path.resolve(MANIFEST),
            channel -> Channels.newOutputStream(channel).write(index.text().getBytes(UTF_8)));
      } catch (IOException e) {
        throw new UncheckedIOException("Cannot save " + path + ": " + e, e);
      }
    }

    /** Without a lock, shards of an unknown save may be another job's unfinished ones. */
    @Override
    public void close() {
      try (lock) {
        var _ = sweep(id -> lock.isExclusive() || id.equals(replacedId) || id.equals(index.id()));
      }
    }
  }

  private final Path path;

  public ShardFolder(Path path) {
    this.path = path;
  }

  public boolean isComplete() {
    return Files.exists(path.resolve(MANIFEST));
  }

  /** Waits for any other writer, and makes room for a new save. */
  public Save begin(int workers, List<Integer> batchSizes) {
    String id = "%016x".formatted(ThreadLocalRandom.current().nextLong());
    Index index = new Index(workers, id, batchSizes.size() > 1 ? batchSizes : List.of());
    try {
      createUnlessPresent();
      return new Save(index, FolderLock.acquire(path));
    } catch (IOException e) {
      throw new UncheckedIOException("Cannot make the folder " + path + " for the shards: " + e, e);
    }
  }

  /**
   * Runs a reader on the save that counts, and again if a later save removes the files first. The
   * reader must open all its files before it changes anything.
   */
  public <T> T read(Function<Index, T> reader) {
    while (true) {
      Index index = current();
      try {
        return reader.apply(index);
      } catch (RuntimeException e) {
        if (!(e.getCause() instanceof NoSuchFileException) || current().equals(index)) {
          throw e;
        }
      }
    }
  }

  public Path file(Index index, int rank) {
    return path.resolve(
        String.format(
            Locale.ROOT, "shard-%05d-of-%05d-%s.safetensors", rank, index.workers(), index.id()));
  }

  public List<Path> files(Index index) {
    return IntStream.range(0, index.workers()).mapToObj(rank -> file(index, rank)).toList();
  }

  /** Returns the manifest of the save that counts. */
  public Index current() {
    if (Files.isDirectory(path) && !isComplete()) {
      throw new CheckpointException(
          "Cannot load %s: it has no %s, so no save there was completed. loadWeights loads a folder of weights alone"
              .formatted(path, MANIFEST));
    }
    try (InputStream in = Files.newInputStream(path.resolve(MANIFEST))) {
      return Index.parse(new String(in.readNBytes(MAX_MANIFEST_BYTES), UTF_8));
    } catch (IllegalArgumentException e) {
      throw new CheckpointException(
          "Cannot load %s: its %s is damaged, or is from a newer Descent"
              .formatted(path, MANIFEST));
    } catch (IOException e) {
      throw new UncheckedIOException("Cannot load " + path + ": " + e, e);
    }
  }

  private void createUnlessPresent() throws IOException {
    try {
      Files.createDirectory(path);
    } catch (FileAlreadyExistsException e) {
      if (!Files.isDirectory(path)) {
        throw e;
      }
    }
  }

  /** Reads the shards' headers back, and throws unless all describe one run. */
  private void checkShards(Index index) {
    List<Object> first = null;
    for (Path file : files(index)) {
      if (!Files.exists(file)) {
        throw new CheckpointException(
            "Cannot save %s: worker 0 cannot see %s; all workers must save to one shared folder"
                .formatted(path, file.getFileName()));
      }
      try (CheckpointFile shard = CheckpointFile.open(file, 0)) {
        List<Object> facts = commonFacts(shard.manifest());
        first = first == null ? facts : first;
        if (!facts.equals(first)) {
          throw new CheckpointException(
              "Cannot save %s: %s disagrees with worker 0's shard on the counters, the parameters or the values of the weights. The checkpoint that was there is unchanged"
                  .formatted(path, file.getFileName()));
        }
      }
    }
  }

  /** Returns what a load needs to be the same in every shard. */
  private static List<Object> commonFacts(Manifest manifest) {
    List<Object> facts = new ArrayList<>(List.of(manifest.progress()));
    for (Piece piece : manifest.pieces()) {
      facts.add(Arrays.asList(piece.name(), piece.shape(), piece.steps(), piece.weightChecksum()));
    }
    return facts;
  }

  /**
   * Removes the shards of the chosen saves, but never those that count. When in doubt, it leaves
   * them.
   *
   * @return the ID of the save that counts, or an empty string
   */
  private String sweep(Predicate<String> removesId) {
    String kept = "";
    try (DirectoryStream<Path> entries = Files.newDirectoryStream(path)) {
      kept = Files.notExists(path.resolve(MANIFEST)) ? "" : current().id();
      for (Path entry : entries) {
        Matcher shard = SHARD.matcher(entry.getFileName().toString());
        if (shard.matches() && !shard.group(1).equals(kept) && removesId.test(shard.group(1))) {
          Files.deleteIfExists(entry);
        }
      }
    } catch (IOException | UncheckedIOException | CheckpointException e) {
      LOG.log(System.Logger.Level.WARNING, "Cannot remove old shards from {0}: {1}", path, e);
    }
    return kept;
  }
}
