package dev.descent.distributed.internal.collectives;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.distributed.internal.transport.MessageChannel;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.internal.cpu.CpuBackend;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntConsumer;
import java.util.function.IntPredicate;
import org.jspecify.annotations.Nullable;

/**
 * Collectives on the CPU, as messages straight to and from each owner. Small runs are packed into a
 * bucket's memory. A large run travels from and to the tensor's own, if that is native and held.
 */
public final class HostCollectives implements Collectives {
  /** One round travels while the one before it is summed or unpacked. */
  private static final int ROUNDS_IN_FLIGHT = 2;

  private final ProcessGroup group;
  private final CpuBackend cpu;
  private final int rank;
  private final int[] peers;

  /** The lowest other rank. Its gradient may start the sum, since g₁ + g₀ is g₀ + g₁. */
  private final int firstPeer;

  private final long bucketBytes;

  /** Not the device's, since that could be closed while a message arrives here. */
  private final Arena arena = Arena.ofShared();

  /** For each round in flight and each peer, one to send from and one to receive into. */
  private final MemorySegment buckets;

  public HostCollectives(ProcessGroup group, Device device, long bucketBytes) {
    this.group = group;
    this.bucketBytes = bucketBytes;
    cpu = (CpuBackend) BackendDevice.backendOf(device);
    rank = group.rank();
    peers = group.info().peers();
    firstPeer = rank == 0 ? 1 : 0;
    buckets = cpu.allocate(bucketCount(group.worldSize()) * bucketBytes, arena);
  }

  public static long bucketCount(int workers) {
    return ROUNDS_IN_FLIGHT * 2L * (workers - 1);
  }

  @Override
  public void reduceScatter(Reduction reduction, int firstRound, long stream) {
    reduceScatter(
        reduction, firstRound, round -> round < reduction.plan().rounds(), group.foreground());
  }

  @Override
  public void reduceScatterEarly(Reduction reduction, int firstRound, IntPredicate starts) {
    reduceScatter(reduction, firstRound, starts, group.background());
  }

  @Override
  public void allGather(BucketPlan plan, TensorAccess tensors, long stream) {
    pipeline(
        group.foreground(),
        0,
        round -> peers.length > 0 && round < plan.rounds(),
        round -> postPieces(plan, tensors, round),
        round -> unpackPieces(plan, tensors, round));
  }

  @Override
  public void allReduce(Span values, long stream) {
    double[] sums = group.control().sum("the norm", values.memory().toArray(JAVA_DOUBLE));
    values.memory().copyFrom(MemorySegment.ofArray(sums));
  }

  @Override
  public void clear(List<Span> targets, long stream) {
    targets.forEach(target -> cpu.clear(target, stream));
  }

  @Override
  public void close() {
    arena.close();
  }

  private void reduceScatter(
      Reduction reduction, int first, IntPredicate starts, MessageChannel channel) {
    pipeline(
        channel,
        first,
        starts,
        round -> postGradients(reduction, round, channel),
        round -> reduction.gradients().use(() -> addGradients(reduction, round)));
  }

  private void pipeline(
      MessageChannel channel,
      int first,
      IntPredicate starts,
      IntConsumer post,
      IntConsumer finish) {
    // Here, so that no message is in flight when an exception lets go of the caller's memory.
    group.inLockstep(
        () -> {
          boolean more = true;
          for (int round = first; more; round++) {
            int earlier = channel.pending();
            more = starts.test(round);
            if (more) {
              post.accept(round);
            }
            channel.await(earlier);
            if (round > first) {
              finish.accept(round - 1);
            }
          }
        });
  }

  private void postGradients(Reduction reduction, int round, MessageChannel channel) {
    List<Bucket> own = reduction.plan().bucket(round, rank).messages();
    for (int peer : peers) {
      for (Bucket message : own) {
        Span sum = peer == firstPeer ? sumInPlace(reduction, message) : null;
        channel.receive(peer, sum != null ? sum.memory() : message.within(incoming(round, peer)));
      }
      for (Bucket message : reduction.plan().bucket(round, peer).messages()) {
        channel.send(peer, packed(message, reduction.gradients(), outgoing(round, peer)));
      }
    }
  }

  private void addGradients(Reduction reduction, int round) {
    for (Bucket message : reduction.plan().bucket(round, rank).messages()) {
      boolean received = peers.length > 0 && sumInPlace(reduction, message) != null;
      for (Run run : message.runs()) {
        Span sum = run.inPiece(reduction.sums().apply(run.tensor()));
        List<Span> terms = new ArrayList<>(peers.length + 2);
        if (received || reduction.accumulates().test(run.tensor())) {
          terms.add(sum);
        }
        Span gradient = reduction.gradients().get(run.tensor());
        for (int worker = 0; worker <= peers.length; worker++) {
          if (worker == rank && gradient != null) {
            terms.add(run.inTensor(gradient));
          } else if (worker != rank && !(received && worker == firstPeer)) {
            terms.add(run.inBucket(incoming(round, worker)));
          }
        }
        addInOrder(terms, sum);
      }
    }
  }

  /** Makes the sum ((t₀ + t₁) + t₂) + …, of which it may be the first term itself. */
  private void addInOrder(List<Span> terms, Span sum) {
    if (terms.size() == 1 && !terms.getFirst().equals(sum)) {
      cpu.copy(terms.getFirst(), sum, 0);
    }
    for (int i = 1; i < terms.size(); i++) {
      cpu.add(i == 1 ? terms.getFirst() : sum, terms.get(i), sum);
    }
  }

  /** Returns the sum that the first peer's message can be received into, or null. */
  private static @Nullable Span sumInPlace(Reduction reduction, Bucket message) {
    Run run = message.runs().getFirst();
    return reduction.gradients().isHeld()
            && message.runs().size() == 1
            && run.type() == DType.F32
            && !reduction.accumulates().test(run.tensor())
        ? run.inPiece(reduction.sums().apply(run.tensor()))
        : null;
  }

  private void postPieces(BucketPlan plan, TensorAccess tensors, int round) {
    MessageChannel channel = group.foreground();
    for (int peer : peers) {
      for (Bucket message : plan.bucket(round, peer).messages()) {
        MemorySegment own = inPlace(message, tensors);
        channel.receive(peer, own != null ? own : message.within(incoming(round, peer)));
      }
    }
    for (Bucket message : plan.bucket(round, rank).messages()) {
      MemorySegment memory = packed(message, tensors, outgoing(round, firstPeer));
      for (int peer : peers) {
        channel.send(peer, memory);
      }
    }
  }

  private void unpackPieces(BucketPlan plan, TensorAccess tensors, int round) {
    for (int peer : peers) {
      for (Bucket message : plan.bucket(round, peer).messages()) {
        if (inPlace(message, tensors) == null) {
          message.unpack(incoming(round, peer), tensors, cpu, 0);
        }
      }
    }
  }

  /** Returns a message's bytes, which it first packs into a bucket's memory if it must. */
  private MemorySegment packed(Bucket message, TensorAccess tensors, MemorySegment bucket) {
    MemorySegment own = inPlace(message, tensors);
    if (own != null) {
      return own;
    }
    tensors.use(() -> message.pack(tensors, bucket, cpu, 0));
    return message.within(bucket);
  }

  /** Returns a tensor's own memory if a message can use it as it is, and otherwise null. */
  private static @Nullable MemorySegment inPlace(Bucket message, TensorAccess tensors) {
    Run run = message.runs().getFirst();
    Span tensor = tensors.isHeld() && message.runs().size() == 1 ? tensors.get(run.tensor()) : null;
    return tensor != null && tensor.type() == run.type() && tensor.memory().isNative()
        ? run.inTensor(tensor).memory()
        : null;
  }

  private MemorySegment incoming(int round, int peer) {
    return bucket(round, peer, 0);
  }

  private MemorySegment outgoing(int round, int peer) {
    return bucket(round, peer, 1);
  }

  private MemorySegment bucket(int round, int peer, int direction) {
    int place = peer < rank ? peer : peer - 1;
    long index = 2L * (round % ROUNDS_IN_FLIGHT * peers.length + place) + direction;
    return buckets.asSlice(index * bucketBytes, bucketBytes);
  }
}
