package dev.descent.distributed.internal.sharding;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.descent.LoadOptions;
import dev.descent.LoadReport;
import dev.descent.Optimizer;
import dev.descent.SaveOptions;
import dev.descent.Tensor;
import dev.descent.distributed.internal.transport.ControlChannel;
import dev.descent.distributed.internal.transport.Frames;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.internal.checkpoint.Checkpoints;
import dev.descent.internal.checkpoint.ShardFolder;
import dev.descent.internal.checkpoint.ShardFolder.Index;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** The order in which workers save and load, so that either all of them do or none does. */
public final class ShardedCheckpoints {
  private final ProcessGroup group;
  private final ControlChannel control;
  private final GradientExchange exchange;
  private final Checkpoints local;

  public ShardedCheckpoints(ProcessGroup group, GradientExchange exchange) {
    this.group = group;
    this.exchange = exchange;
    control = group.control();
    local = (Checkpoints) exchange.shard().optimizer();
  }

  public void save(Path path, boolean withWeights, Map<String, String> metadata) {
    exchange.agreement().requireSameRun("save");
    // A thread that was told to stop often saves first, and a file channel would refuse it.
    boolean interrupted = Thread.interrupted();
    try {
      save(new ShardFolder(path), withWeights, metadata);
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  /** All workers load the files that worker 0 finds at the path. */
  public LoadReport load(Path path, boolean matching) {
    ShardFolder folder = new ShardFolder(path);
    return retryAfterSaves(
        "load",
        () -> Files.isRegularFile(path) ? "" : folder.current().text(),
        manifest ->
            load(
                manifest.isEmpty() ? List.of(path) : folder.files(Index.parse(manifest)),
                matching));
  }

  public LoadReport loadWeights(Path path, LoadOptions options) {
    ShardFolder folder = new ShardFolder(path);
    Map<String, Tensor> weights = exchange.shard().wholeWeights();
    return retryAfterSaves(
        "loadWeights",
        () -> folder.isComplete() ? folder.current().text() : "",
        _ ->
            allOrNone(
                "loadWeights", verified -> local.loadWeights(path, options, weights, verified)));
  }

  public void saveWeights(Path folder, SaveOptions options) {
    AtomicBoolean started = new AtomicBoolean();
    try {
      local.exportWeights(
          folder,
          options,
          exchange.shard().wholeWeights(),
          export -> {
            started.set(true);
            new ShardedExport(control, export).run(group.rank(), options);
          });
    } catch (RuntimeException e) {
      throw started.get() ? e : control.decline("saveWeights", e);
    }
  }

  /**
   * Runs a collective load, and again if it is refused while another job saves to the folder. That
   * save may have removed the files, or have come between two workers' reads.
   *
   * @param readManifest runs on worker 0, and gives an empty text for a path that has no manifest
   * @param load is given that text, and throws on all workers or on none
   */
  private LoadReport retryAfterSaves(
      String call, Supplier<String> readManifest, Function<String, LoadReport> load) {
    String manifest = askFirst(call, readManifest);
    while (true) {
      try {
        return load.apply(manifest);
      } catch (RuntimeException e) {
        String tried = manifest;
        manifest = group.failure() == null ? askFirst(call, readManifest) : tried;
        if (manifest.equals(tried)) {
          throw e;
        }
      }
    }
  }

  private LoadReport load(List<Path> files, boolean matching) {
    return allOrNone(
        "load", verified -> local.load(files, matching, exchange.shard().wholeWeights(), verified));
  }

  /** Runs each worker's load of its pieces, and then gives all workers the whole weights. */
  private LoadReport allOrNone(String call, Function<Checkpoints.Verified, LoadReport> load) {
    AtomicBoolean answered = new AtomicBoolean();
    AtomicBoolean agreed = new AtomicBoolean();
    try {
      LoadReport report =
          load.apply(
              description -> {
                answered.set(true);
                exchange.agreement().require(call, "files and options", description);
                agreed.set(true);
              });
      exchange.shareWeights(() -> {});
      return report;
    } catch (RuntimeException e) {
      if (agreed.get()) {
        group.abandon(e); // Some state has changed, and some has not.
      }
      throw answered.get() ? e : control.decline(call, e);
    }
  }

  /** Returns the names in a checkpoint, with one list for each call that added some. */
  public List<List<String>> savedParameters(Path path) {
    byte[] answer =
        control.askFirst(
            "load", () -> Frames.join(readBatches(path).stream().map(Frames::joinText).toList()));
    return Frames.split(answer).stream().map(Frames::splitText).toList();
  }

  private static List<List<String>> readBatches(Path path) {
    if (Files.isRegularFile(path)) {
      return List.of(Optimizer.savedParameters(path));
    }
    ShardFolder folder = new ShardFolder(path);
    return folder.read(
        index -> split(Optimizer.savedParameters(folder.file(index, 0)), index.batchSizes()));
  }

  private static List<List<String>> split(List<String> names, List<Integer> sizes) {
    List<List<String>> batches = new ArrayList<>();
    for (int size : sizes) {
      batches.add(names.subList(0, Math.min(size, names.size())));
      names = names.subList(batches.getLast().size(), names.size());
    }
    batches.add(names); // All of them, if the manifest lists no batches.
    return batches;
  }

  private void save(ShardFolder folder, boolean withWeights, Map<String, String> metadata) {
    List<Integer> batchSizes = exchange.shard().batchSizes();
    // Only worker 0 has one, since no other worker can know whether the commit has happened.
    AtomicReference<ShardFolder.@Nullable Save> save = new AtomicReference<>();
    try {
      Index index =
          Index.parse(
              askFirst(
                  "save",
                  () -> {
                    ShardFolder.Save begun = folder.begin(group.worldSize(), batchSizes);
                    save.set(begun);
                    return begun.index().text();
                  }));
      control.run(
          "save",
          () ->
              local.save(
                  folder.file(index, group.rank()),
                  withWeights,
                  metadata,
                  exchange.shard().wholeWeights()));
      control.run(
          "save", () -> Optional.ofNullable(save.get()).ifPresent(ShardFolder.Save::commit));
    } finally {
      Optional.ofNullable(save.get()).ifPresent(ShardFolder.Save::close);
    }
  }

  private String askFirst(String call, Supplier<String> part) {
    return new String(control.askFirst(call, () -> part.get().getBytes(UTF_8)), UTF_8);
  }
}
