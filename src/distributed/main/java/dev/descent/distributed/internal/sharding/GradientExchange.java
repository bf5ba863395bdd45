package dev.descent.distributed.internal.sharding;

import dev.descent.Device;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.distributed.internal.collectives.BucketPlan;
import dev.descent.distributed.internal.collectives.Collectives;
import dev.descent.distributed.internal.collectives.HostCollectives;
import dev.descent.distributed.internal.collectives.Reduction;
import dev.descent.distributed.internal.collectives.TensorAccess;
import dev.descent.distributed.internal.nccl.NcclCollectives;
import dev.descent.distributed.internal.transport.ControlChannel;
import dev.descent.distributed.internal.transport.Frames;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.distributed.internal.transport.RankInfo;
import dev.descent.internal.Internals;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.memory.Span;
import dev.descent.internal.optimizer.Bindings;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.function.IntSupplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Carries gradients from the caller's tensors to the shards, and the new weights back. */
public final class GradientExchange implements AutoCloseable {
  /** The plans for one set of gradients. They hold wherever the tensors lie. */
  private record Plans(GradientPresence presence, BucketPlan gradients, BucketPlan weights) {}

  private final ProcessGroup group;
  private final ControlChannel control;
  private final ShardingConfig config;
  private final Device device;
  private final Collectives collectives;
  private final LocalShard shard;
  private final Overlap overlap;
  private @Nullable Plans plans;

  /** Starts with no parameter. Collective. */
  public GradientExchange(ProcessGroup group, ShardingConfig config) {
    this.group = group;
    this.config = config;
    control = group.control();
    device = config.spec().device();
    collectives =
        device.isCuda()
            ? new NcclCollectives(group, device, config.bucketBytes())
            : control.make(
                "shard",
                () -> new HostCollectives(group, device, config.bucketBytes()),
                Collectives::close);
    try {
      shard =
          control.make(
              "shard", () -> new LocalShard(config, group.info(), collectives), LocalShard::close);
    } catch (RuntimeException e) {
      collectives.close();
      throw e;
    }
    overlap = new Overlap(group, device, collectives, shard);
  }

  /** Returns all that a worker would hold: its state, its summed gradients, and the buckets. */
  public static long plannedBytes(OptimizerSpec spec, RankInfo info) {
    ShardingConfig config = ShardingConfig.of(spec, null);
    return LocalShard.plannedBytes(config.spec(), Member.of(spec), info)
        + bucketBytes(config, info.worldSize());
  }

  public LocalShard shard() {
    return shard;
  }

  public Overlap overlap() {
    return overlap;
  }

  /** Returns the bytes of the summed gradients and of the buckets. */
  public long bytes() {
    return shard.sumBytes() + bucketBytes(config, group.worldSize());
  }

  /** Shards more parameters, and gives every worker worker 0's weights of them. Collective. */
  public void add(List<Member> members) {
    if (members.isEmpty()) {
      return;
    }
    List<Parameter> parameters = members.stream().map(Member::parameter).toList();
    endOverlap();
    forgetParameters();
    control.make(
        "add",
        () -> {
          shard.add(members);
          return parameters.stream().map(Parameter::name).toList();
        },
        shard::remove);
    broadcast(parameters.stream().map(Parameter::weight).toList());
  }

  public void replace(List<Parameter> parameters) {
    overlap.noteChanges();
    shard.replace(parameters);
  }

  public void remove(List<String> names) {
    if (!names.isEmpty()) {
      overlap.noteChanges();
      shard.remove(names);
      forgetParameters();
    }
  }

  /**
   * Agrees on a step, sums the gradients into the shards, updates, and hands the weights round.
   *
   * @param settings checks that this worker can step, and returns a hash of its settings
   */
  public void step(String call, IntSupplier settings, PendingFaults faults, long stream) {
    StepHeader all = StepHeader.merge(control.gather(call, () -> header(settings, faults)));
    group.inLockstep(() -> shard.tensors().hold(() -> step(all, faults, stream)));
    if (device.isCuda()) {
      faults.raise(all.faults()); // This step's own faults cannot be known yet.
    } else {
      faults.share(control, "the end of a step");
    }
  }

  /** Gives every worker worker 0's values of some tensors, and waits. Collective. */
  public void broadcast(List<Tensor> tensors) {
    List<BucketPlan.Item> items = new ArrayList<>();
    for (Tensor tensor : tensors) {
      long[] bounds = new long[group.worldSize() + 1];
      Arrays.fill(bounds, 1, bounds.length, tensor.size());
      items.add(new BucketPlan.Item(items.size(), tensor.type(), bounds));
    }
    TensorAccess access =
        new TensorAccess() {
          @Override
          public Span get(int tensor) {
            return Internals.span(tensors.get(tensor));
          }

          @Override
          public boolean isHeld() {
            return false;
          }
        };
    moveWeights(() -> collectives.broadcast(plan(items), access, 0));
  }

  /** Lets each worker change its pieces of the weights, gives them to the others, and waits. */
  public void shareWeights(Runnable change) {
    Bindings tensors = shard.tensors();
    BucketPlan plan = weightPlan(IntStream.range(0, tensors.size()));
    moveWeights(
        () ->
            tensors.holdWeights(
                () -> {
                  change.run();
                  collectives.allGather(plan, this::weight, 0);
                }));
  }

  /** Throws if a collective that was queued earlier has failed. */
  public void check() {
    collectives.check();
  }

  @Override
  public void close() {
    try (shard) {
      if (overlap.close()) {
        group.afterClose(collectives::close);
      } else {
        collectives.close();
      }
    }
  }

  private byte[] header(IntSupplier settings, PendingFaults faults) {
    int settingsHash = settings.getAsInt();
    shard.tensors().check();
    check();
    return new StepHeader(
            settingsHash,
            shard.layoutHash(),
            GradientPresence.of(shard.tensors()),
            faults.names(),
            overlap.pause(),
            overlap.isStale(),
            overlap.isPossible(),
            overlap.newOrder())
        .encode();
  }

  private void step(StepHeader all, PendingFaults faults, long stream) {
    Plans taken = plans;
    boolean keepsEarlyRounds = !all.stale();
    if (taken == null || !taken.presence().equals(all.gradients())) {
      taken = plans(all.gradients());
      keepsEarlyRounds = false;
    }
    overlap.finish(all.earlyRounds(), keepsEarlyRounds ? this::gradient : null, stream);
    collectives.reduceScatter(
        new Reduction(taken.gradients(), this::gradient, shard::sum),
        keepsEarlyRounds ? all.earlyRounds() : 0,
        stream);
    if (config.spec().stages().zeroesGradients()) {
      zeroGradients(stream);
    }
    shard.activate(all.gradients().present());
    faults.absorb(() -> shard.optimizer().step(stream));
    shard.reduceParameterSquares(stream);
    collectives.allGather(taken.weights(), this::weight, stream);
    overlap.endStep(all);
    plans = all.newOrder().isEmpty() ? taken : plans(all.gradients());
    overlap.expect(plans.gradients());
  }

  /** The gradients that are expected early travel first, and in that order. */
  private Plans plans(GradientPresence presence) {
    Set<Integer> order = new LinkedHashSet<>(overlap.order());
    presence.present().stream().forEach(order::add);
    List<BucketPlan.Item> gradients =
        order.stream()
            .filter(presence.present()::get)
            .map(i -> new BucketPlan.Item(i, presence.typeOf(i, shard.tensors()), shard.bounds(i)))
            .toList();
    // Smaller rounds start sooner, and leave less to do when backward ends.
    long bucketBytes = config.bucketBytes() / (overlap.order().isEmpty() ? 1 : 2);
    return new Plans(
        presence,
        new BucketPlan(gradients, group.worldSize(), bucketBytes),
        weightPlan(presence.present().stream()));
  }

  private BucketPlan weightPlan(IntStream parameters) {
    Bindings tensors = shard.tensors();
    return plan(
        parameters
            .mapToObj(i -> new BucketPlan.Item(i, tensors.get(i).weight().type(), shard.bounds(i)))
            .toList());
  }

  private BucketPlan plan(List<BucketPlan.Item> items) {
    return new BucketPlan(items, group.worldSize(), config.bucketBytes());
  }

  private void moveWeights(Runnable move) {
    endOverlap();
    group.inLockstep(
        () -> {
          device.synchronize();
          move.run();
          device.synchronize();
          check();
        });
  }

  /** Frees the buckets for other work than a step. The next step then runs every round itself. */
  private void endOverlap() {
    int rounds =
        control.gather("the end of early rounds", () -> Frames.joinInts(overlap.pause())).stream()
            .mapToInt(answer -> Frames.splitInts(answer)[0])
            .max()
            .orElseThrow();
    group.inLockstep(() -> overlap.finish(rounds, null, 0));
  }

  private void forgetParameters() {
    overlap.forgetParameters();
    plans = null;
  }

  private @Nullable Span gradient(int parameter) {
    Tensor gradient = shard.tensors().get(parameter).gradient();
    return gradient == null ? null : Internals.span(gradient);
  }

  private Span weight(int parameter) {
    return Internals.span(shard.tensors().get(parameter).weight());
  }

  private void zeroGradients(long stream) {
    Backend backend = Internals.backend(device);
    for (int i = 0; i < shard.tensors().size(); i++) {
      Span gradient = gradient(i);
      if (gradient != null) {
        backend.clear(gradient, stream);
      }
    }
  }

  private static long bucketBytes(ShardingConfig config, int workers) {
    return config.bucketBytes()
        * (config.spec().device().isCuda()
            ? NcclCollectives.bucketCount(workers)
            : HostCollectives.bucketCount(workers));
  }
}
