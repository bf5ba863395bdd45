package dev.descent.distributed.internal.sharding;

import dev.descent.Tensor;
import dev.descent.distributed.internal.collectives.BucketPlan;
import dev.descent.distributed.internal.collectives.Collectives;
import dev.descent.distributed.internal.collectives.Reduction;
import dev.descent.distributed.internal.collectives.TensorAccess;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.device.Reclaimer;
import dev.descent.internal.memory.Span;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The first rounds of one step's reduction, which a background thread runs as their gradients
 * become ready. All workers take the rounds in the plan's order, whatever the order of their calls.
 *
 * <p>It writes only the sums, which each step replaces. So if a gradient changes after all, or the
 * step is refused, nothing is lost: the step runs those rounds again. On the CPU, checksums show
 * every such change.
 *
 * <p>The last round is left to the step, since it could start only when backward has ended.
 */
final class EarlyReduction {
  private final ProcessGroup group;
  private final Collectives collectives;
  private final Executor executor;
  private final Reclaimer reclaimer;
  private final BucketPlan plan;
  private final IntFunction<Span> sums;
  private final Map<Integer, Tensor> ready = new ConcurrentHashMap<>();
  private final Map<Integer, Integer> checksums = new HashMap<>();
  private final ReadyGradients gradients = new ReadyGradients();
  private CompletableFuture<Void> task = CompletableFuture.completedFuture(null);
  private int readyItems;
  private volatile boolean stale;

  // These three are guarded by this object's monitor.
  private int released;
  private int started;
  private boolean busy;

  EarlyReduction(
      ProcessGroup group,
      Collectives collectives,
      Executor executor,
      Reclaimer reclaimer,
      BucketPlan plan,
      IntFunction<Span> sums) {
    this.group = group;
    this.collectives = collectives;
    this.executor = executor;
    this.reclaimer = reclaimer;
    this.plan = plan;
    this.sums = sums;
  }

  /** Notes a final gradient, and starts each round that now has all that it needs. */
  synchronized void add(int parameter, Tensor gradient, long stream) {
    ready.put(parameter, gradient);
    if (!stale && !gradient.device().isCuda()) {
      checksums.put(parameter, GradientChecksum.of(gradient));
    }
    while (readyItems < plan.items().size()
        && ready.containsKey(plan.items().get(readyItems).tensor())) {
      readyItems++;
    }
    while (!stale && released < plan.rounds() - 1 && plan.itemsNeeded(released) <= readyItems) {
      collectives.markReady(released++, stream);
    }
    if (started < released && !busy) {
      busy = true;
      group.background().setTimed(false); // The other workers may be far from their step.
      task = CompletableFuture.runAsync(() -> group.inLockstep(this::work), executor);
    }
  }

  boolean has(int parameter) {
    return ready.containsKey(parameter);
  }

  boolean isEmpty() {
    return ready.isEmpty();
  }

  /** Gives up the result. Once this returns, no gradient is read and no sum is written. */
  void cancel() {
    synchronized (gradients) {
      stale = true;
    }
  }

  /** Call it after {@link #pause}, once the tensors are checked. */
  boolean isStale() {
    if (!stale && pause() > 0 && !checksums.entrySet().stream().allMatch(this::isUnchanged)) {
      cancel();
    }
    return stale;
  }

  /** Lets no more rounds start until the next {@link #add}, and returns how many have. */
  synchronized int pause() {
    released = started;
    return started;
  }

  /**
   * Waits for the rounds that have started, and runs those that only other workers have started.
   *
   * @param rounds the most that {@link #pause} has returned on any worker
   * @param current the gradients as the step has them, or null if the result is not wanted
   */
  void finish(int rounds, @Nullable TensorAccess current, long stream) {
    if (current == null) {
      cancel();
    }
    if (rounds == 0) {
      return;
    }
    int own = pause();
    group.background().setTimed(true);
    var _ = task.exceptionally(_ -> null).join();
    group.check(); // A failure has abandoned the group.
    if (current != null && stale) {
      throw new IllegalStateException("A gradient was closed during the step");
    }
    IntStream.range(own, rounds).forEach(round -> collectives.markReady(round, stream));
    Reduction rest = new Reduction(plan, current == null ? gradients : current, sums);
    collectives.reduceScatterEarly(rest, own, round -> round < rounds);
    collectives.joinEarly(stream);
  }

  private boolean isUnchanged(Map.Entry<Integer, Integer> checksum) {
    Tensor gradient = Objects.requireNonNull(ready.get(checksum.getKey()));
    return GradientChecksum.of(gradient) == checksum.getValue();
  }

  private void work() {
    Reduction reduction = new Reduction(plan, gradients, sums);
    for (int round = nextOrStop(); round >= 0; round = nextOrStop()) {
      collectives.reduceScatterEarly(reduction, round, this::start);
    }
  }

  /** Returns the next round if it may start. Otherwise it returns −1, and the task must end. */
  private synchronized int nextOrStop() {
    busy = started < released;
    return busy ? started : -1;
  }

  /** Counts the next round as started, if it may start. */
  private synchronized boolean start(int round) {
    started = Math.min(round + 1, released);
    return round < released;
  }

  /** The caller's thread is elsewhere, so the tensors are used only in short, guarded spells. */
  private final class ReadyGradients implements TensorAccess {
    @Override
    public Span get(int tensor) {
      return DeviceTensor.spanOf(Objects.requireNonNull(ready.get(tensor)));
    }

    @Override
    public boolean isHeld() {
      return false;
    }

    @Override
    public synchronized void use(Runnable work) {
      if (stale) {
        return;
      }
      long ticket = reclaimer.enter();
      try {
        work.run();
      } catch (IllegalStateException closedMeanwhile) {
        stale = true; // The step checks every tensor, and names it.
      } finally {
        reclaimer.leave(ticket);
      }
    }
  }
}
