package dev.descent.distributed.internal.sharding;

import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.distributed.internal.collectives.BucketPlan;
import dev.descent.distributed.internal.collectives.Collectives;
import dev.descent.distributed.internal.collectives.TensorAccess;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.internal.Internals;
import dev.descent.internal.device.BackendDevice;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.jspecify.annotations.Nullable;

/**
 * Overlaps the reduction with the backward pass. Each step learns from worker 0 in which order the
 * gradients became ready, and the next step's {@link EarlyReduction} sends them in that order.
 */
public final class Overlap {
  /** Never started. Memory that it may not touch is confined to the caller. */
  private static final Thread OTHER_THREAD = Thread.ofPlatform().unstarted(() -> {});

  private final ProcessGroup group;
  private final BackendDevice device;
  private final Collectives collectives;
  private final LocalShard shard;
  private final ExecutorService executor =
      Executors.newSingleThreadExecutor(
          Thread.ofPlatform().daemon().name("descent-overlap").factory());
  private ReadyCalls calls = new ReadyCalls();
  private List<Integer> order = List.of();
  private boolean enabled = true;
  private boolean ownsChannel;
  private @Nullable EarlyReduction early;

  Overlap(ProcessGroup group, Device device, Collectives collectives, LocalShard shard) {
    this.group = group;
    this.device = (BackendDevice) device;
    this.collectives = collectives;
    this.shard = shard;
  }

  public void setEnabled(boolean enabled) {
    this.enabled = enabled;
  }

  public void gradientReady(int parameter, long stream) {
    noteChange(parameter);
    Tensor gradient = shard.tensors().get(parameter).gradient();
    if (!enabled || gradient == null || !collectives.canOverlap(stream)) {
      return;
    }
    boolean last = calls.count(parameter);
    if (last
        && early != null
        && (device.isCuda() || Internals.span(gradient).memory().isAccessibleBy(OTHER_THREAD))) {
      early.add(parameter, gradient, stream);
    }
  }

  /** Notes that a parameter's gradient is another than it was when it became ready, if it did. */
  public void noteChange(int parameter) {
    if (early != null && early.has(parameter)) {
      early.cancel();
    }
  }

  /** As {@link #noteChange}, for every parameter. */
  public void noteChanges() {
    if (early != null && !early.isEmpty()) {
      early.cancel();
    }
  }

  /** Forgets all that rests on the parameters' indices, which are about to change. */
  void forgetParameters() {
    if (early != null) {
      early.cancel();
    }
    calls = new ReadyCalls();
    order = List.of();
  }

  /** Returns the parameters that the workers expect to become ready, in order. */
  List<Integer> order() {
    return order;
  }

  /** Returns the order of this step's calls if the others must hear of it, or else nothing. */
  List<Integer> newOrder() {
    List<Integer> seen = group.rank() == 0 ? calls.order() : order;
    return seen.equals(order) ? List.of() : seen;
  }

  boolean isPossible() {
    return ownsChannel || !group.isBackgroundTaken();
  }

  boolean isStale() {
    return early != null && early.isStale();
  }

  /** As {@link EarlyReduction#pause}. */
  int pause() {
    return early == null ? 0 : early.pause();
  }

  /** As {@link EarlyReduction#finish}. No round starts after it until {@link #expect}. */
  void finish(int rounds, @Nullable TensorAccess current, long stream) {
    if (early != null) {
      early.finish(rounds, current, stream);
      early = null;
    }
  }

  /** Takes in what the workers have agreed on in a step. */
  void endStep(StepHeader all) {
    calls.endStep();
    order = all.newOrder().isEmpty() ? order : all.newOrder();
    if (!order.isEmpty() && all.canOverlap()) {
      ownsChannel = true;
      group.setBackgroundTaken(true);
    }
  }

  /** Prepares for a step whose gradients are expected to follow a plan. */
  void expect(BucketPlan plan) {
    if (ownsChannel && !order.isEmpty()) {
      early =
          new EarlyReduction(group, collectives, executor, device.reclaimer(), plan, shard::sum);
    }
  }

  /**
   * Stops using the tensors, and returns whether messages may still be under way. The background
   * channel then stays taken, since nobody will read the rest of them.
   */
  boolean close() {
    forgetParameters();
    boolean unfinished = pause() > 0;
    executor.shutdown();
    if (ownsChannel && !unfinished) {
      group.setBackgroundTaken(false);
    }
    return unfinished;
  }
}
