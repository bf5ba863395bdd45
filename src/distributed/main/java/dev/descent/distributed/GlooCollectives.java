package dev.descent.distributed;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.distributed.Parcel.Run;
import dev.descent.internal.Internals;
import dev.descent.internal.cpu.CpuBackend;
import dev.descent.internal.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.function.IntConsumer;

/**
 * Collectives on the CPU, as Gloo messages straight to and from each owner.
 *
 * <p>Gloo's own reduce-scatter is an all-reduce of a copy, and its all-gather copies too: on
 * loopback each takes four to six times as long as this. Here a parcel that lies within one native
 * tensor is not copied at all, and 16-bit gradients are widened only on arrival.
 */
final class GlooCollectives implements Collectives {
  /** One round travels while the one before it is summed or unpacked. */
  private static final int ROUNDS_IN_FLIGHT = 2;

  private final RollCall rollCall;
  private final Gloo gloo;
  private final CpuBackend cpu;
  private final int rank;
  private final int[] peers;
  private final long bucketBytes;

  /** Not the device's, since that could be closed while Gloo writes here. */
  private final Arena arena = Arena.ofShared();

  /** For each round in flight and each peer, one to send from and one to receive into. */
  private final MemorySegment buckets;

  GlooCollectives(RollCall rollCall, Device device, long bucketBytes) {
    this.rollCall = rollCall;
    this.gloo = rollCall.gloo();
    this.cpu = (CpuBackend) Internals.backend(device);
    this.rank = gloo.seat().rank();
    this.peers = gloo.seat().peers();
    this.bucketBytes = bucketBytes;
    this.buckets = cpu.allocate(bytes(peers.length + 1, bucketBytes), arena);
  }

  static long bytes(int workers, long bucketBytes) {
    return ROUNDS_IN_FLIGHT * 2L * (workers - 1) * bucketBytes;
  }

  @Override
  public void reduceScatter(Cargo gradients, Span sums, long stream) {
    pipeline(
        gradients,
        round -> postGradients(gradients, round, sums),
        round -> addGradients(gradients, round, sums));
  }

  @Override
  public void allGather(Cargo weights, long stream) {
    pipeline(weights, round -> postWeights(weights, round), round -> unpackWeights(weights, round));
  }

  @Override
  public void broadcast(Cargo weights, long stream) {
    allGather(weights, stream);
  }

  @Override
  public void allReduce(Span values, long stream) {
    double[] sums = rollCall.sum("the norm", values.memory().toArray(ValueLayout.JAVA_DOUBLE));
    values.memory().copyFrom(MemorySegment.ofArray(sums));
  }

  @Override
  public void check() {
    // Each call is complete, or has thrown, when it returns.
  }

  @Override
  public long bytes() {
    return buckets.byteSize();
  }

  @Override
  public void close() {
    arena.close();
  }

  private void pipeline(Cargo cargo, IntConsumer post, IntConsumer finish) {
    int rounds = cargo.rounds().size();
    // Here, so that no message is in flight when an exception lets go of the caller's memory.
    gloo.inLockstep(
        () -> {
          for (int round = 0; round <= rounds; round++) {
            int earlier = gloo.pending();
            if (round < rounds) {
              post.accept(round);
            }
            gloo.await(earlier);
            if (round > 0) {
              finish.accept(round - 1);
            }
          }
        });
  }

  private void postGradients(Cargo cargo, int round, Span sums) {
    List<Parcel> parcels = cargo.rounds().get(round);
    for (int peer : peers) {
      if (!parcels.get(rank).isEmpty()) {
        gloo.receive(peer, gradientsFrom(peer, cargo, round, sums).memory());
      }
      if (!parcels.get(peer).isEmpty()) {
        gloo.send(peer, outgoing(parcels.get(peer), cargo.type(), round, peer));
      }
    }
  }

  /** The sum is ((g₀ + g₁) + g₂) + … whoever owns it, since the first two terms commute. */
  private void addGradients(Cargo cargo, int round, Span sums) {
    Parcel own = cargo.rounds().get(round).get(rank);
    if (own.isEmpty()) {
      return;
    }
    Span sum = sums.slice(round * cargo.stride(), own.size());
    if (peers.length == 0) {
      own.pack(cpu, sum, 0);
      return;
    }
    if (cargo.type() != DType.F32) {
      cpu.copy(gradientsFrom(firstPeer(), cargo, round, sums), sum, 0);
    }
    for (int worker = 0; worker <= peers.length; worker++) {
      if (worker == rank) {
        addRuns(own, sum);
      } else if (worker != firstPeer()) {
        cpu.add(gradientsFrom(worker, cargo, round, sums), sum);
      }
    }
  }

  private void addRuns(Parcel parcel, Span sum) {
    for (Run run : parcel.runs()) {
      if (run.memory() != null) {
        cpu.add(run.memory(), run.in(sum));
      }
    }
  }

  /** Returns where a peer's terms arrive. The first peer's start the sum, in place if they can. */
  private Span gradientsFrom(int peer, Cargo cargo, int round, Span sums) {
    long size = cargo.rounds().get(round).get(rank).size();
    return peer == firstPeer() && cargo.type() == DType.F32
        ? sums.slice(round * cargo.stride(), size)
        : bucket(round, peer, false, cargo.type(), size);
  }

  private int firstPeer() {
    return rank == 0 ? 1 : 0;
  }

  private void postWeights(Cargo cargo, int round) {
    List<Parcel> parcels = cargo.rounds().get(round);
    for (int peer : peers) {
      if (peer < parcels.size() && !parcels.get(peer).isEmpty()) {
        Span direct = parcels.get(peer).direct(DType.U8);
        gloo.receive(peer, (direct != null ? direct : weightsFrom(peer, cargo, round)).memory());
      }
    }
    if (peers.length > 0 && rank < parcels.size() && !parcels.get(rank).isEmpty()) {
      MemorySegment own = outgoing(parcels.get(rank), DType.U8, round, firstPeer());
      for (int peer : peers) {
        gloo.send(peer, own);
      }
    }
  }

  private void unpackWeights(Cargo cargo, int round) {
    List<Parcel> parcels = cargo.rounds().get(round);
    for (int owner = 0; owner < parcels.size(); owner++) {
      if (owner != rank && parcels.get(owner).direct(DType.U8) == null) {
        parcels.get(owner).unpack(cpu, weightsFrom(owner, cargo, round), 0);
      }
    }
  }

  private Span weightsFrom(int peer, Cargo cargo, int round) {
    return bucket(round, peer, false, DType.U8, cargo.rounds().get(round).get(peer).size());
  }

  private MemorySegment outgoing(Parcel parcel, DType type, int round, int peer) {
    Span message = parcel.direct(type);
    if (message == null) {
      message = bucket(round, peer, true, type, parcel.size());
      parcel.pack(cpu, message, 0);
    }
    return message.memory();
  }

  private Span bucket(int round, int peer, boolean sending, DType type, long size) {
    int place = peer < rank ? peer : peer - 1;
    long index = 2L * (round % ROUNDS_IN_FLIGHT * peers.length + place) + (sending ? 1 : 0);
    return new Span(buckets.asSlice(index * bucketBytes, bucketBytes), type).slice(0, size);
  }
}
