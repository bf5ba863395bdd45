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
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.optimizer.Bindings;
import dev.descent.internal.optimizer.RunDescription;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.OptionalDouble;
import java.util.Set;
import java.util.function.DoubleConsumer;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Carries gradients from the caller's tensors to the shards, and the new weights back. */
public final class GradientExchange implements AutoCloseable {
  /** The plans for one set of gradients. They hold wherever the tensors lie. */
  private record Plans(
      GradientPresence presence, BitSet updated, BucketPlan gradients, BucketPlan weights) {}

  private final ProcessGroup group;
  private final ControlChannel control;
  private final ShardingConfig config;
  private final Device device;
  private final Collectives collectives;
  private final LocalShard shard;
  private final Overlap overlap;
  private final SentGradients sent;
  private final RunAgreement agreement;
  private @Nullable Plans plans;

  /** Starts with no parameter. Collective. */
  public GradientExchange(ProcessGroup group, OverlapOwner owner, ShardingConfig config) {
    this.group = group;
    this.config = config;
    control = group.control();
    device = config.spec().device();
    if (device.isCuda()) {
      owner.makeWay();
    }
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
    overlap = new Overlap(group, owner, device, collectives, shard);
    owner.opened(overlap);
    sent = new SentGradients(group, config, collectives, shard, overlap);
    agreement = new RunAgreement(control, shard);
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

  public SentGradients sent() {
    return sent;
  }

  public RunAgreement agreement() {
    return agreement;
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
      overlap.awaitBucket();
      shard.remove(names);
      sent.discard(Set.copyOf(names)::contains);
      forgetParameters();
    }
  }

  /**
   * Agrees on a step, sums the gradients into the shards, updates, and hands the weights round.
   *
   * @param prepare checks that this worker can step, as {@link
   *     dev.descent.adapter.DataParallelOptimizer#tryStep} describes
   * @return false if some worker was not ready, and so nothing was done
   */
  public boolean step(
      String call,
      Supplier<OptionalDouble> prepare,
      DoubleConsumer beforeUpdate,
      PendingFaults faults,
      long stream) {
    StepHeader all = StepHeader.merge(control.gather(call, () -> header(prepare.get(), faults)));
    if (!all.ready()) {
      return false;
    }
    if (all.fingerprints().size() > 1) {
      agreement.requireSameRun(call);
      agreement.require(
          call, "gradients left, as after zeroGrad on only some", () -> List.of(sent.phrase()));
    }
    group.inLockstep(
        () -> {
          beforeUpdate.accept(all.examples());
          shard.tensors().hold(() -> step(all, faults, stream));
        });
    if (device.isCuda()) {
      faults.raise(all.faults()); // This step's own faults cannot be known yet.
    } else {
      faults.share(control, "the end of a step");
    }
    return true;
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
            return DeviceTensor.spanOf(tensors.get(tensor));
          }

          @Override
          public boolean isHeld() {
            return false;
          }
        };
    BucketPlan plan = new BucketPlan(items, group.worldSize(), config.bucketBytes());
    moveWeights(() -> collectives.broadcast(plan, access, 0));
  }

  /** Lets each worker change its pieces of the weights, gives them to the others, and waits. */
  public void shareWeights(Runnable change) {
    Bindings tensors = shard.tensors();
    BucketPlan plan = shard.weightPlan(IntStream.range(0, tensors.size()));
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

  private byte[] header(OptionalDouble examples, PendingFaults faults) {
    shard.tensors().check();
    check();
    long fingerprint =
        RunDescription.digest(
            List.of(shard.optimizer().changesDigest(), shard.layoutDigest(), sent.phrase()));
    return new StepHeader(
            examples.isPresent(),
            examples.orElse(0),
            Set.of(fingerprint),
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
    BitSet summed = sent.parameters();
    BitSet updated = GradientPresence.union(all.gradients().present(), summed);
    if (taken == null
        || !taken.presence().equals(all.gradients())
        || !taken.updated().equals(updated)) {
      taken = plans(all.gradients(), updated);
      keepsEarlyRounds = false;
    }
    overlap.finish(all.earlyRounds(), keepsEarlyRounds ? this::gradient : null, stream);
    collectives.reduceScatter(
        new Reduction(taken.gradients(), this::gradient, shard::sum, summed::get),
        keepsEarlyRounds ? all.earlyRounds() : 0,
        stream);
    if (config.spec().stages().zeroesGradients()) {
      zeroGradients(stream);
    }
    sent.discard(_ -> true);
    shard.activate(updated);
    faults.absorb(() -> shard.optimizer().step(stream));
    shard.reduceParameterSquares(stream);
    collectives.allGather(taken.weights(), this::weight, stream);
    overlap.endStep(all);
    plans = all.newOrder().isEmpty() ? taken : plans(all.gradients(), updated);
    overlap.expect(plans.gradients());
  }

  /** The gradients that are expected early travel first, and in that order. */
  private Plans plans(GradientPresence presence, BitSet updated) {
    Set<Integer> order = new LinkedHashSet<>(overlap.order());
    presence.present().stream().forEach(order::add);
    IntStream parameters = order.stream().mapToInt(i -> i).filter(presence.present()::get);
    // Smaller rounds start sooner, and leave less to do when backward ends.
    long bucketBytes = config.bucketBytes() / (overlap.order().isEmpty() ? 1 : 2);
    return new Plans(
        presence,
        updated,
        shard.gradientPlan(parameters, presence, bucketBytes),
        shard.weightPlan(updated.stream()));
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
    sent.forgetPlans();
    plans = null;
  }

  private @Nullable Span gradient(int parameter) {
    Tensor gradient = shard.tensors().get(parameter).gradient();
    return gradient == null ? null : DeviceTensor.spanOf(gradient);
  }

  private Span weight(int parameter) {
    return DeviceTensor.spanOf(shard.tensors().get(parameter).weight());
  }

  private void zeroGradients(long stream) {
    List<Span> gradients = new ArrayList<>();
    for (int i = 0; i < shard.tensors().size(); i++) {
      Span gradient = gradient(i);
      if (gradient != null) {
        gradients.add(gradient);
      }
    }
    collectives.clear(gradients, stream);
  }

  private static long bucketBytes(ShardingConfig config, int workers) {
    return config.bucketBytes()
        * (config.spec().device().isCuda()
            ? NcclCollectives.bucketCount(workers)
            : HostCollectives.bucketCount(workers));
  }
}
