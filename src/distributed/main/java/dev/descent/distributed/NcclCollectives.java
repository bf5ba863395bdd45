package dev.descent.distributed;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.distributed.Nccl.Function;
import dev.descent.internal.Internals;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.memory.Span;
import java.util.List;

/**
 * Collectives on CUDA. Each round is packed into one bucket for each worker, all padded to the
 * longest, and takes one NCCL call on the step's stream.
 */
final class NcclCollectives implements Collectives {
  private interface Round {
    /** The owners' parcels lie {@code count} elements apart in {@code packed}. */
    void queue(int index, List<Parcel> parcels, Span packed, long count);
  }

  private final CudaBackend cuda;
  private final int rank;
  private final Nccl nccl;
  private final Tensor buckets;
  private final Communicator communicator;

  /** Collective. */
  NcclCollectives(RollCall rollCall, Device device, long bucketBytes) {
    Gloo gloo = rollCall.gloo();
    cuda = (CudaBackend) Internals.backend(device);
    rank = gloo.seat().rank();
    if (gloo.isLoopback()) {
      Nccl.confineToLoopback();
    }
    nccl = rollCall.make("shard", () -> new Nccl(cuda), _ -> {});
    byte[] id = rollCall.ask("shard", () -> rank == 0 ? nccl.uniqueId() : new byte[0]).getFirst();
    long bytes = bytes(gloo.seat().worldSize(), bucketBytes);
    buckets = rollCall.make("shard", () -> device.allocate(DType.U8, bytes), Tensor::close);
    try {
      communicator = Communicator.open(nccl, gloo, cuda, id);
    } catch (RuntimeException e) {
      gloo.abandon(e);
      buckets.close();
      throw e;
    }
  }

  static long bytes(int workers, long bucketBytes) {
    return workers * bucketBytes;
  }

  @Override
  public void reduceScatter(Cargo gradients, Span sums, long stream) {
    inRounds(
        gradients,
        DType.F32,
        stream,
        (index, parcels, packed, count) -> {
          for (int owner = 0; owner < parcels.size(); owner++) {
            parcels.get(owner).pack(cuda, packed.slice(owner * count, count), stream);
          }
          long offset = index * gradients.stride();
          long size = parcels.get(rank).size();
          // A short shard has no room for the padding, so its sums come by way of the bucket.
          boolean fits = offset + count <= sums.size();
          Span target = fits ? sums.slice(offset, count) : packed.slice(rank * count, count);
          call(Function.REDUCE_SCATTER, packed, target, Nccl.SUM, stream);
          if (!fits && size > 0) {
            cuda.copy(target.slice(0, size), sums.slice(offset, size), stream);
          }
        });
  }

  @Override
  public void allGather(Cargo weights, long stream) {
    inRounds(
        weights,
        DType.U8,
        stream,
        (_, parcels, packed, count) -> {
          Span own = packed.slice(rank * count, count);
          parcels.get(rank).pack(cuda, own, stream);
          int type = Nccl.code(DType.U8);
          communicator.call(
              handle ->
                  nccl.call(
                      Function.ALL_GATHER,
                      own.address(),
                      packed.address(),
                      count,
                      type,
                      handle,
                      stream));
          for (int owner = 0; owner < parcels.size(); owner++) {
            if (owner != rank) {
              parcels.get(owner).unpack(cuda, packed.slice(owner * count, count), stream);
            }
          }
        });
  }

  @Override
  public void broadcast(Cargo weights, long stream) {
    inRounds(
        weights,
        DType.U8,
        stream,
        (_, parcels, packed, _) -> {
          if (rank == 0) {
            parcels.getFirst().pack(cuda, packed, stream);
          }
          call(Function.BROADCAST, packed, packed, 0, stream);
          if (rank != 0) {
            parcels.getFirst().unpack(cuda, packed, stream);
          }
        });
  }

  @Override
  public void allReduce(Span values, long stream) {
    communicator.watched(stream, () -> call(Function.ALL_REDUCE, values, values, Nccl.SUM, stream));
  }

  @Override
  public void check() {
    communicator.check();
  }

  @Override
  public long bytes() {
    return buckets.byteSize();
  }

  @Override
  public void close() {
    try (buckets) {
      communicator.close();
    }
  }

  private void inRounds(Cargo cargo, DType type, long stream, Round round) {
    Span room = new Span(Internals.span(buckets).memory(), type);
    communicator.watched(
        stream,
        () -> {
          for (int index = 0; index < cargo.rounds().size(); index++) {
            List<Parcel> parcels = cargo.rounds().get(index);
            long count = Sharding.aligned(parcels.stream().mapToLong(Parcel::size).max().orElse(0));
            if (count > 0) {
              round.queue(index, parcels, room.slice(0, parcels.size() * count), count);
            }
          }
        });
  }

  /** Makes a call whose count is the target's size, and which takes an operation or a root. */
  private void call(Function function, Span source, Span target, int option, long stream) {
    int type = Nccl.code(target.type());
    communicator.call(
        handle ->
            nccl.call(
                function,
                source.address(),
                target.address(),
                target.size(),
                type,
                option,
                handle,
                stream));
  }
}
