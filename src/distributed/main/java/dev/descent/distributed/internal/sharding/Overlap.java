package dev.descent.distributed.internal.sharding;

import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.distributed.internal.collectives.BucketPlan;
import dev.descent.distributed.internal.collectives.Collectives;
import dev.descent.distributed.internal.collectives.Reduction;
import dev.descent.distributed.internal.collectives.TensorAccess;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.optimizer.Bindings;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.jspecify.annotations.Nullable;

/**
 * Overlaps the reduction with the backward pass. Each step learns from worker 0 in which order the
 * gradients became ready, and the next step's {@link EarlyReduction} sends them in that order. With
 * {@link SentGradients}, the background thread takes one whole bucket at a time instead.
 */
public final class Overlap {
  /** Never started. Memory that it may not touch is confined to the caller. */
  private static final Thread OTHER_THREAD = Thread.ofPlatform().unstarted(() -> {});

  private final ProcessGroup group;
  private final OverlapOwner owner;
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
  private boolean retired;
  private @Nullable EarlyReduction early;
  private @Nullable CompletableFuture<Void> bucket;
  private long bucketStream;

  Overlap(
      ProcessGroup group,
      OverlapOwner owner,
      Device device,
      Collectives collectives,
      LocalShard shard) {
    this.group = group;
    this.owner = owner;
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
    if (last && early != null && canRead(gradient, stream)) {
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

  boolean isCuda() {
    return device.isCuda();
  }

  boolean isPossible() {
    return owner.isFreeFor(this);
  }

  /** Returns whether the background thread can use a tensor that is computed on a stream. */
  boolean canRead(Tensor tensor, long stream) {
    return device.isCuda()
        ? collectives.canOverlap(stream)
        : DeviceTensor.spanOf(tensor).memory().isAccessibleBy(OTHER_THREAD);
  }

  /** Starts no more early rounds, from the next step on. */
  void retire() {
    retired = true;
  }

  /** Starts a whole reduction in the background. Every worker must do so at the same point. */
  void startBucket(Reduction reduction, Bindings tensors, long stream) {
    owner.take(this);
    int rounds = reduction.plan().rounds();
    for (int round = 0; round < rounds; round++) {
      collectives.markReady(round, stream);
    }
    group.background().setTimed(true);
    Runnable reduce = () -> collectives.reduceScatterEarly(reduction, 0, round -> round < rounds);
    bucketStream = stream;
    bucket =
        CompletableFuture.runAsync(() -> group.inLockstep(() -> tensors.hold(reduce)), executor);
  }

  /** Waits until the last bucket's gradients may be freed, on CUDA in the order of their stream. */
  void awaitBucket() {
    if (joinBucket()) {
      group.check(); // A failure has abandoned the group.
      collectives.joinEarly(bucketStream);
    }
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
    boolean otherStream = bucket != null && stream != bucketStream;
    awaitBucket();
    if (otherStream) {
      collectives.joinEarly(stream);
    }
    if (early != null) {
      early.finish(rounds, current, stream);
      early = null;
    }
  }

  /** Takes in what the workers have agreed on in a step. */
  void endStep(StepHeader all) {
    calls.endStep();
    order = all.newOrder().isEmpty() ? order : all.newOrder();
    ownsChannel = !order.isEmpty() && all.canOverlap();
    if (ownsChannel) {
      owner.take(this);
    }
  }

  /** Prepares for a step whose gradients are expected to follow a plan. */
  void expect(BucketPlan plan) {
    if (ownsChannel && !retired && plan.rounds() > 1) {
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
    var _ = joinBucket();
    boolean unfinished = pause() > 0;
    executor.shutdown();
    owner.closed(this, unfinished);
    return unfinished;
  }

  /** Returns whether there was a bucket to wait for. */
  private boolean joinBucket() {
    CompletableFuture<Void> task = bucket;
    bucket = null;
    if (task != null) {
      var _ = task.exceptionally(_ -> null).join();
    }
    return task != null;
  }
}
