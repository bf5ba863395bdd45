package dev.descent.distributed;

import dev.descent.LoadReport;
import dev.descent.Tensor;
import dev.descent.distributed.ShardFolder.Edition;
import dev.descent.internal.Internals;
import dev.descent.internal.checkpoint.Checkpoints;
import dev.descent.internal.optimizer.Bindings;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;

/** The order in which workers save and load, so that either all of them do or none does. */
final class ShardedCheckpoints {
  private final RollCall rollCall;
  private final Traffic traffic;
  private final Checkpoints local;
  private final Map<String, Tensor> wholes = new HashMap<>();

  ShardedCheckpoints(RollCall rollCall, Traffic traffic, Bindings tensors) {
    this.rollCall = rollCall;
    this.traffic = traffic;
    this.local = Internals.checkpoints(traffic.shard().optimizer());
    for (int i = 0; i < tensors.size(); i++) {
      wholes.put(tensors.get(i).name(), tensors.get(i).weight());
    }
  }

  void save(Path path, boolean withWeights, Map<String, String> metadata) {
    Seat seat = rollCall.seat();
    ShardFolder folder = new ShardFolder(path);
    Edition edition =
        Edition.parse(rollCall.askFirst("save", () -> folder.begin(seat.worldSize()).manifest()));
    try {
      rollCall.run(
          "save",
          () -> local.save(folder.file(edition, seat.rank()), withWeights, metadata, wholes));
      rollCall.run(
          "save",
          () -> {
            if (seat.rank() == 0) {
              folder.commit(edition);
            }
          });
    } finally {
      if (seat.rank() == 0) { // No other worker can know whether the commit has happened.
        folder.sweep();
      }
    }
  }

  LoadReport load(Path path, boolean matching) {
    ShardFolder folder = new ShardFolder(path);
    String manifest =
        rollCall.askFirst(
            "load", () -> Files.isRegularFile(path) ? "" : folder.current().manifest());
    List<Path> files = manifest.isEmpty() ? List.of(path) : folder.files(Edition.parse(manifest));
    AtomicBoolean answered = new AtomicBoolean();
    AtomicBoolean agreed = new AtomicBoolean();
    try {
      LoadReport report =
          local.load(
              files,
              matching,
              wholes,
              () -> {
                answered.set(true);
                rollCall.attend("load");
                agreed.set(true);
              });
      traffic.shareWeights(() -> {});
      return report;
    } catch (RuntimeException e) {
      if (agreed.get()) {
        rollCall.gloo().abandon(e); // Some state has changed, and some has not.
      }
      throw answered.get() ? e : rollCall.decline("load", e);
    }
  }
}
