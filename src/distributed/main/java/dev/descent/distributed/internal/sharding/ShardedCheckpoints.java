package dev.descent.distributed.internal.sharding;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.descent.LoadReport;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.distributed.internal.sharding.ShardFolder.Manifest;
import dev.descent.distributed.internal.transport.ControlChannel;
import dev.descent.distributed.internal.transport.Frames;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.internal.Internals;
import dev.descent.internal.checkpoint.Checkpoints;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import java.util.stream.Collectors;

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
    local = Internals.checkpoints(exchange.shard().optimizer());
  }

  public void save(Path path, boolean withWeights, Map<String, String> metadata) {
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

  public LoadReport load(Path path, boolean matching) {
    ShardFolder folder = new ShardFolder(path);
    String manifest =
        askFirst("load", () -> Files.isRegularFile(path) ? "" : folder.current().text());
    List<Path> files = manifest.isEmpty() ? List.of(path) : folder.files(Manifest.parse(manifest));
    AtomicBoolean answered = new AtomicBoolean();
    AtomicBoolean agreed = new AtomicBoolean();
    try {
      LoadReport report =
          local.load(
              files,
              matching,
              wholes(),
              () -> {
                answered.set(true);
                control.barrier("load");
                agreed.set(true);
              });
      exchange.shareWeights(() -> {});
      return report;
    } catch (RuntimeException e) {
      if (agreed.get()) {
        group.abandon(e); // Some state has changed, and some has not.
      }
      throw answered.get() ? e : control.decline("load", e);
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
    Manifest manifest = folder.current();
    List<String> names = Optimizer.savedParameters(folder.file(manifest, 0));
    List<List<String>> batches = new ArrayList<>();
    for (int size : manifest.batchSizes()) {
      batches.add(names.subList(0, Math.min(size, names.size())));
      names = names.subList(batches.getLast().size(), names.size());
    }
    batches.add(names); // All of them, if the manifest lists no batches.
    return batches;
  }

  private void save(ShardFolder folder, boolean withWeights, Map<String, String> metadata) {
    List<Integer> batchSizes = exchange.shard().batchSizes();
    Manifest manifest =
        Manifest.parse(askFirst("save", () -> folder.begin(group.worldSize(), batchSizes).text()));
    try {
      control.run(
          "save",
          () -> local.save(folder.file(manifest, group.rank()), withWeights, metadata, wholes()));
      control.run(
          "save",
          () -> {
            if (group.rank() == 0) {
              folder.commit(manifest);
            }
          });
    } finally {
      if (group.rank() == 0) { // No other worker can know whether the commit has happened.
        folder.sweep();
      }
    }
  }

  private String askFirst(String call, Supplier<String> part) {
    return new String(control.askFirst(call, () -> part.get().getBytes(UTF_8)), UTF_8);
  }

  private Map<String, Tensor> wholes() {
    return exchange.shard().tensors().all().stream()
        .collect(Collectors.toMap(Parameter::name, Parameter::weight));
  }
}
