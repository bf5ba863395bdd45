package dev.descent.distributed.internal.sharding;

import dev.descent.distributed.internal.transport.Frames;
import dev.descent.distributed.internal.transport.ProcessGroup;
import java.util.IntSummaryStatistics;
import org.jspecify.annotations.Nullable;

/**
 * Which of a worker's optimizers may reduce gradients on a background thread: the first that wants
 * to, until it closes.
 *
 * <p>On CUDA none may while another is open. NCCL needs the launches of all communicators in the
 * same order on every worker, and two threads would interleave them differently on each.
 */
public final class OverlapOwner {
  private static final int NO_OWNER = -1;

  private final ProcessGroup group;
  private @Nullable Overlap owner;
  private int openOnCuda;

  /** Whether an owner has closed with messages under way, the rest of which nobody will read. */
  private boolean lost;

  public OverlapOwner(ProcessGroup group) {
    this.group = group;
  }

  /** Ends the owner's background work before another optimizer's first launch. Collective. */
  void makeWay() {
    Overlap present = owner;
    IntSummaryStatistics rounds =
        group
            .control()
            .gather("shard", () -> Frames.joinInts(present == null ? NO_OWNER : present.pause()))
            .stream()
            .mapToInt(answer -> Frames.splitInts(answer)[0])
            .summaryStatistics();
    if (present != null && rounds.getMin() != NO_OWNER) {
      group.inLockstep(() -> present.finish(rounds.getMax(), null, 0));
    }
  }

  void opened(Overlap overlap) {
    openOnCuda += overlap.isCuda() ? 1 : 0;
  }

  boolean isFreeFor(Overlap overlap) {
    return !lost
        && (owner == null || owner.equals(overlap))
        && !(overlap.isCuda() && openOnCuda > 1);
  }

  void take(Overlap overlap) {
    owner = overlap;
  }

  void closed(Overlap overlap, boolean unfinished) {
    openOnCuda -= overlap.isCuda() ? 1 : 0;
    lost |= unfinished;
    if (overlap.equals(owner)) {
      owner = null;
    }
  }
}
