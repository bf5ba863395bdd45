package dev.descent.distributed.internal.sharding;

import dev.descent.distributed.internal.transport.ControlChannel;
import dev.descent.distributed.internal.transport.Frames;
import dev.descent.internal.optimizer.RunDescription;
import dev.descent.internal.optimizer.RunSettings;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;

/**
 * Checks that all workers have the same {@link RunDescription}, and names the first difference. Its
 * checks are collective, and throw on every worker.
 */
public final class RunAgreement {
  private final ControlChannel control;
  private final LocalShard shard;

  RunAgreement(ControlChannel control, LocalShard shard) {
    this.control = control;
    this.shard = shard;
  }

  /** Throws unless all workers describe a call's arguments with the same phrases. */
  public static void requireSameArguments(
      ControlChannel control, String call, Supplier<List<String>> phrases) {
    Optional<String> difference = difference(control, call, phrases);
    if (difference.isPresent()) {
      throw new IllegalArgumentException(
          "All workers must build the same optimizer, but " + difference.get());
    }
  }

  /** Throws unless all workers have the same parameters, split in the same way. */
  public void requireSameLayout(String call) {
    require(call, "parameters", shard::layoutPhrases);
  }

  /** Throws unless the whole description is the same on all workers. Waits for the device. */
  public void requireSameRun(String call) {
    requireSameLayout(call);
    require(
        call,
        "learning rates or gradient scales, or other settings of a rule",
        () -> shard.describe().settingPhrases());
    require(call, "counters", () -> shard.describe().counterPhrases());
  }

  /** Throws unless all workers give the same phrases for some subject. */
  void require(String call, String subject, Supplier<List<String>> phrases) {
    Optional<String> difference = difference(control, call, phrases);
    if (difference.isPresent()) {
      throw new IllegalStateException(
          "The workers have different %s: %s. Make every call alike on all workers. This %s has changed nothing"
              .formatted(subject, difference.get(), call));
    }
  }

  /** The phrases themselves travel only if their digests differ. */
  private static Optional<String> difference(
      ControlChannel control, String call, Supplier<List<String>> phrases) {
    List<String> own = new ArrayList<>();
    Supplier<List<String>> digest =
        () -> {
          own.addAll(phrases.get());
          return List.of(Long.toHexString(RunDescription.digest(own)));
        };
    if (control.union(call, digest).size() == 1) {
      return Optional.empty();
    }
    List<byte[]> all = control.gather(call, () -> Frames.joinText(own));
    List<String> first = Frames.splitText(all.getFirst());
    for (int rank = 1; rank < all.size(); rank++) {
      List<String> other = Frames.splitText(all.get(rank));
      int at = Arrays.mismatch(first.toArray(), other.toArray());
      if (at >= 0) {
        return Optional.of(
            "where worker 0 has %s, worker %d has %s"
                .formatted(phrase(first, at), rank, phrase(other, at)));
      }
    }
    return Optional.empty();
  }

  private static String phrase(List<String> phrases, int index) {
    return index < phrases.size()
        ? RunSettings.printable(phrases.get(index))
        : "no more parameters";
  }
}
