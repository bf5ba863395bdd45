package dev.descent.distributed.internal.sharding;

import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.distributed.internal.collectives.BucketPlan;
import dev.descent.distributed.internal.collectives.Collectives;
import dev.descent.distributed.internal.collectives.Reduction;
import dev.descent.distributed.internal.transport.Frames;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.optimizer.Bindings;
import dev.descent.internal.optimizer.ParameterChecks;
import java.nio.ByteBuffer;
import java.util.BitSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * ZeRO stage 2: gradients that are added to their owners' sums before the step, so that the caller
 * can free them.
 *
 * <p>The workers meet for each bucket, and send only the gradients that all of them offer. So each
 * sum has its terms in rank order, as in a step, whatever the order of each worker's backward pass.
 * The other gradients wait for a later bucket or for the step.
 */
public final class SentGradients {
  private final ProcessGroup group;
  private final ShardingConfig config;
  private final Collectives collectives;
  private final LocalShard shard;
  private final Overlap overlap;

  /** The parameters whose sums hold gradients for the coming step. */
  private final Set<String> names = new HashSet<>();

  /** How many buckets those sums were made from. */
  private int buckets;

  /** Most backward passes fill the same buckets as the one before. */
  private final Map<GradientPresence, BucketPlan> plans = new HashMap<>();

  SentGradients(
      ProcessGroup group,
      ShardingConfig config,
      Collectives collectives,
      LocalShard shard,
      Overlap overlap) {
    this.group = group;
    this.config = config;
    this.collectives = collectives;
    this.shard = shard;
    this.overlap = overlap;
  }

  /** Starts to reduce the gradients that every worker offers now, and returns their names. */
  public Set<String> send(String call, Map<String, Tensor> gradients, long stream) {
    overlap.awaitBucket();
    Bindings tensors = shard.tensors();
    Map<Integer, Parameter> offered = new HashMap<>();
    GradientPresence own = GradientPresence.none();
    gradients.forEach(
        (name, gradient) -> {
          int index = tensors.indexOf(name);
          offered.put(index, tensors.withGradient(index, Objects.requireNonNull(gradient), null));
          own.add(index, gradient);
        });
    Bindings held = ParameterChecks.bind(config.spec(), List.copyOf(offered.values()));
    held.check();
    boolean background =
        overlap.isPossible()
            && held.all().stream()
                .flatMap(parameter -> Stream.of(parameter.weight(), parameter.gradient()))
                .allMatch(tensor -> overlap.canRead(Objects.requireNonNull(tensor), stream));
    Offer all =
        group
            .control()
            .tryGather(call, new Offer(digest(), own, background, overlap.pause()).encode())
            .stream()
            .map(Offer::decode)
            .reduce(Offer::and)
            .orElse(null);
    if (all == null || all.gradients().present().isEmpty()) {
      return Set.of();
    }
    group.inLockstep(() -> reduce(all, offered, held, stream));
    List<String> sent =
        all.gradients().present().stream().mapToObj(i -> tensors.get(i).name()).toList();
    names.addAll(sent);
    buckets++;
    return Set.copyOf(sent);
  }

  /** Forgets the sums of some parameters. Once it returns, no gradient is being read. */
  public void discard(Predicate<String> chosen) {
    overlap.awaitBucket();
    names.removeIf(chosen);
    buckets = names.isEmpty() ? 0 : buckets;
  }

  /** Returns the indices of the parameters whose sums hold gradients. */
  BitSet parameters() {
    BitSet indices = new BitSet();
    names.forEach(name -> indices.set(shard.tensors().indexOf(name)));
    return indices;
  }

  /** Returns what the sums hold, which must be the same on all workers. */
  String phrase() {
    return buckets + " buckets for " + names.size() + " parameters";
  }

  void forgetPlans() {
    plans.clear();
  }

  private long digest() {
    return 31 * shard.layoutDigest() + phrase().hashCode();
  }

  private void reduce(Offer all, Map<Integer, Parameter> offered, Bindings held, long stream) {
    overlap.finish(all.earlyRounds(), null, stream);
    overlap.retire(); // Its rounds would replace the sums.
    if (plans.size() > shard.tensors().size()) {
      plans.clear();
    }
    BucketPlan plan =
        plans.computeIfAbsent(
            all.gradients(),
            presence ->
                shard.gradientPlan(presence.present().stream(), presence, config.bucketBytes()));
    // The background thread gets its own view, since the caller may change the parameters.
    Map<Integer, Span> sources = new HashMap<>();
    Map<Integer, Span> sums = new HashMap<>();
    BitSet begun = new BitSet();
    offered.forEach(
        (index, parameter) -> {
          sources.put(index, DeviceTensor.spanOf(Objects.requireNonNull(parameter.gradient())));
          sums.put(index, shard.sum(index));
          begun.set(index, names.contains(parameter.name()));
        });
    Reduction reduction =
        new Reduction(plan, sources::get, i -> Objects.requireNonNull(sums.get(i)), begun::get);
    if (all.background()) {
      overlap.startBucket(reduction, held, stream);
    } else {
      held.hold(() -> collectives.reduceScatter(reduction, 0, stream));
    }
  }

  /**
   * What one worker brings to a bucket, or what all of them can do.
   *
   * @param digest of its parameters and its sums. Nothing is sent if they differ, and the step then
   *     says how
   * @param background whether a background thread may send the gradients
   * @param earlyRounds as in {@link StepHeader}
   */
  private record Offer(
      long digest, GradientPresence gradients, boolean background, int earlyRounds) {
    static Offer decode(byte[] message) {
      List<byte[]> parts = Frames.split(message);
      ByteBuffer numbers = ByteBuffer.wrap(parts.get(0));
      return new Offer(
          numbers.getLong(),
          GradientPresence.decode(parts.get(1)),
          numbers.get() != 0,
          numbers.getInt());
    }

    byte[] encode() {
      ByteBuffer numbers = ByteBuffer.allocate(Long.BYTES + 1 + Integer.BYTES);
      numbers.putLong(digest).put((byte) (background ? 1 : 0)).putInt(earlyRounds);
      return Frames.join(List.of(numbers.array(), gradients.encode()));
    }

    Offer and(Offer other) {
      return new Offer(
          digest,
          digest == other.digest ? gradients.onBoth(other.gradients) : GradientPresence.none(),
          background && other.background,
          Math.max(earlyRounds, other.earlyRounds));
    }
  }
}
