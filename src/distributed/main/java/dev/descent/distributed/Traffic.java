package dev.descent.distributed;

import dev.descent.OptimizerSpec;
import dev.descent.Tensor;
import dev.descent.internal.Internals;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.optimizer.Bindings;
import java.util.BitSet;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/** Carries gradients from the caller's tensors to the shards, and weights back. */
final class Traffic implements AutoCloseable {
  private record Route(Intent agreed, Cargo gradients, Cargo weights) {}

  private final Gloo gloo;
  private final OptimizerSpec spec;
  private final Bindings tensors;
  private final Sharding sharding;
  private final long bucketBytes;
  private final Collectives collectives;
  private final LocalShard shard;

  /** These two hold until a gradient is bound anew. */
  private @Nullable Intent intent;

  private @Nullable Route route;

  /** Collective. */
  Traffic(RollCall rollCall, Charter charter) {
    gloo = rollCall.gloo();
    spec = charter.spec();
    tensors = charter.tensors();
    sharding = Sharding.of(spec, gloo.seat().worldSize());
    bucketBytes = bucketBytes(charter, sharding);
    collectives =
        spec.device().isCuda()
            ? new NcclCollectives(rollCall, spec.device(), bucketBytes)
            : rollCall.make(
                "shard",
                () -> new GlooCollectives(rollCall, spec.device(), bucketBytes),
                Collectives::close);
    try {
      shard =
          rollCall.make(
              "shard",
              () -> new LocalShard(spec, sharding, gloo.seat().rank(), collectives),
              LocalShard::close);
    } catch (RuntimeException e) {
      collectives.close();
      throw e;
    }
  }

  /**
   * Returns all that a worker would hold: its state, its shard of the gradients, and the buckets.
   */
  static long plannedBytes(Charter charter, Seat seat) {
    Sharding sharding = Sharding.of(charter.spec(), seat.worldSize());
    long bucket = bucketBytes(charter, sharding);
    return LocalShard.plannedBytes(charter.spec(), sharding, seat.rank())
        + (charter.spec().device().isCuda()
            ? NcclCollectives.bytes(seat.worldSize(), bucket)
            : GlooCollectives.bytes(seat.worldSize(), bucket));
  }

  /** A small model needs no more than its longest shard. */
  private static long bucketBytes(Charter charter, Sharding sharding) {
    return Math.clamp(
        sharding.longest() * Float.BYTES, Sharding.ALIGNMENT * Float.BYTES, charter.bucketBytes());
  }

  LocalShard shard() {
    return shard;
  }

  /** Returns the bytes of the gradients' shard and of the buckets. */
  long bytes() {
    return shard.sums().memory().byteSize() + collectives.bytes();
  }

  Intent intent() {
    if (intent == null) {
      intent = Intent.of(tensors);
    }
    return intent;
  }

  void noteRebinding() {
    intent = null;
    route = null;
  }

  /** Sums the gradients into the shards, runs the update, and hands the weights round. */
  void step(Intent agreed, long stream, LongConsumer update) {
    gloo.inLockstep(
        () ->
            tensors.hold(
                () -> {
                  Route taken = route(agreed);
                  collectives.reduceScatter(taken.gradients(), shard.sums(), stream);
                  if (spec.stages().zeroesGradients()) {
                    zeroGradients(stream);
                  }
                  update.accept(stream);
                  collectives.allGather(taken.weights(), stream);
                }));
  }

  /** Gives every worker all of worker 0's weights, and waits. */
  void broadcastWeights() {
    Sharding first = Sharding.of(spec, 1);
    moveWeights(() -> collectives.broadcast(allWeights(first), 0));
  }

  /** Lets each worker change its pieces of the weights, gives them to the others, and waits. */
  void shareWeights(Runnable change) {
    moveWeights(
        () -> {
          change.run();
          collectives.allGather(allWeights(sharding), 0);
        });
  }

  /** Throws if a collective that was queued earlier has failed. */
  void check() {
    collectives.check();
  }

  @Override
  public void close() {
    try (shard) {
      collectives.close();
    }
  }

  private void moveWeights(Runnable move) {
    gloo.inLockstep(
        () -> {
          spec.device().synchronize();
          tensors.holdWeights(move);
          spec.device().synchronize();
          check();
        });
  }

  private Cargo allWeights(Sharding owners) {
    BitSet all = new BitSet();
    all.set(0, tensors.size());
    return Cargo.ofWeights(tensors, owners, all, bucketBytes);
  }

  private Route route(Intent agreed) {
    if (route == null || !route.agreed().equals(agreed)) {
      BitSet active = agreed.active(tensors.size());
      shard.activate(active);
      route =
          new Route(
              agreed,
              Cargo.ofGradients(tensors, sharding, active, agreed.commonType(), bucketBytes),
              Cargo.ofWeights(tensors, sharding, active, bucketBytes));
    }
    return route;
  }

  private void zeroGradients(long stream) {
    Backend backend = Internals.backend(spec.device());
    for (int i = 0; i < tensors.size(); i++) {
      Tensor gradient = tensors.get(i).gradient();
      if (gradient != null) {
        backend.clear(Internals.span(gradient), stream);
      }
    }
  }
}
