package dev.descent.distributed.internal.nccl;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.distributed.internal.collectives.Bucket;
import dev.descent.distributed.internal.collectives.BucketPlan;
import dev.descent.distributed.internal.collectives.Collectives;
import dev.descent.distributed.internal.collectives.Reduction;
import dev.descent.distributed.internal.collectives.Run;
import dev.descent.distributed.internal.collectives.TensorAccess;
import dev.descent.distributed.internal.nccl.Nccl.Function;
import dev.descent.distributed.internal.transport.ControlChannel;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.internal.Internals;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.CudaEvent;
import dev.descent.internal.cuda.CudaStream;
import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.IntConsumer;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Collectives on CUDA. Each round is packed into buckets and takes one NCCL launch.
 *
 * <p>A reduce-scatter is a group of sends and receives, and then a sum of our own. NCCL's would add
 * 16-bit gradients in 16 bits, and in an order that depends on an element's place in the bucket.
 */
public final class NcclCollectives implements Collectives {
  private final ProcessGroup group;
  private final CudaBackend cuda;
  private final int rank;
  private final int workers;
  private final long bucketBytes;
  private final Nccl nccl;
  private final RankSum sum;

  /** One for each worker to send from, and then one for each to receive into. */
  private final Tensor buckets;

  private final Communicator communicator;

  /** The early rounds' stream, and the events that order it after and before the caller's. */
  private final CudaStream earlyStream;

  private final Map<Integer, CudaEvent> readyEvents = new ConcurrentHashMap<>();
  private final CudaEvent earlyEnd;

  /** Collective. */
  public NcclCollectives(ProcessGroup group, Device device, long bucketBytes) {
    this.group = group;
    this.bucketBytes = bucketBytes;
    cuda = (CudaBackend) Internals.backend(device);
    rank = group.rank();
    workers = group.worldSize();
    if (group.isLoopback()) {
      Nccl.confineToLoopback();
    }
    ControlChannel control = group.control();
    nccl = control.make("shard", () -> new Nccl(cuda, group::error), _ -> {});
    sum = control.make("shard", () -> new RankSum(cuda, workers, bucketBytes), _ -> {});
    byte[] id = control.askFirst("shard", nccl::uniqueId);
    long bytes = bucketCount(workers) * bucketBytes;
    buckets = control.make("shard", () -> device.allocate(DType.U8, bytes), Tensor::close);
    try {
      earlyStream = cuda.newStream();
      earlyEnd = cuda.newEvent();
      communicator = Communicator.open(nccl, group, cuda, id);
    } catch (RuntimeException e) {
      group.abandon(e);
      buckets.close();
      throw e;
    }
  }

  public static long bucketCount(int workers) {
    return 2L * workers;
  }

  @Override
  public void reduceScatter(Reduction reduction, int firstRound, long stream) {
    inRounds(reduction.plan(), firstRound, stream, round -> reduce(reduction, round, stream));
  }

  @Override
  public boolean canOverlap(long stream) {
    return !cuda.isCapturing(stream);
  }

  @Override
  public void markReady(int round, long stream) {
    readyEvents.computeIfAbsent(round, _ -> cuda.newEvent()).mark(stream);
  }

  @Override
  public void reduceScatterEarly(Reduction reduction, int firstRound, IntPredicate starts) {
    long stream = earlyStream.handle();
    for (int next = firstRound; starts.test(next); next++) {
      int round = next;
      // The hosts meet first. A GPU that waited for a round which another host has not queued would
      // hang any caller who waits for the device.
      var _ = group.background().allGather(new byte[0]);
      earlyStream.waitFor(Objects.requireNonNull(readyEvents.get(round)));
      communicator.watched(stream, () -> reduce(reduction, round, stream));
    }
  }

  @Override
  public void joinEarly(long stream) {
    earlyEnd.mark(earlyStream.handle());
    earlyEnd.blockStream(stream);
  }

  @Override
  public void allGather(BucketPlan plan, TensorAccess tensors, long stream) {
    inRounds(
        plan,
        0,
        stream,
        round -> {
          // NCCL wants equally long parts, side by side.
          long longest =
              IntStream.range(0, workers)
                  .mapToLong(o -> plan.bucket(round, o).end())
                  .max()
                  .orElse(0);
          long count = BucketPlan.aligned(longest);
          MemorySegment all = Internals.span(buckets).memory();
          MemorySegment own = all.asSlice(rank * count, count);
          plan.bucket(round, rank).pack(tensors, own, cuda, stream);
          call(Function.ALL_GATHER, stream, own.address(), all.address(), count, Nccl.UINT8);
          for (int owner : group.info().peers()) {
            plan.bucket(round, owner).unpack(all.asSlice(owner * count), tensors, cuda, stream);
          }
        });
  }

  @Override
  public void broadcast(BucketPlan plan, TensorAccess tensors, long stream) {
    inRounds(
        plan,
        0,
        stream,
        round -> {
          Bucket bucket = plan.bucket(round, 0);
          MemorySegment memory = outgoing(0);
          if (rank == 0) {
            bucket.pack(tensors, memory, cuda, stream);
          }
          long address = memory.address();
          call(Function.BROADCAST, stream, address, address, bucket.end(), Nccl.UINT8, 0);
          if (rank != 0) {
            bucket.unpack(memory, tensors, cuda, stream);
          }
        });
  }

  @Override
  public void allReduce(Span values, long stream) {
    long at = values.address();
    communicator.watched(
        stream,
        () -> call(Function.ALL_REDUCE, stream, at, at, values.size(), Nccl.FLOAT64, Nccl.SUM));
  }

  @Override
  public void check() {
    communicator.check();
  }

  @Override
  public void close() {
    try (buckets;
        earlyStream;
        earlyEnd) {
      communicator.close();
    } finally {
      readyEvents.values().forEach(CudaEvent::close);
    }
  }

  private void reduce(Reduction reduction, int round, long stream) {
    BucketPlan plan = reduction.plan();
    TensorAccess gradients = reduction.gradients();
    Bucket own = plan.bucket(round, rank);
    gradients.use(
        () -> {
          for (int owner = 0; owner < workers; owner++) {
            MemorySegment memory = owner == rank ? incoming(rank) : outgoing(owner);
            plan.bucket(round, owner).pack(gradients, memory, cuda, stream);
          }
        });
    communicator.call(
        handle ->
            nccl.grouped(
                () -> {
                  for (int peer : group.info().peers()) {
                    long sent = plan.bucket(round, peer).end();
                    nccl.transfer(Function.SEND, outgoing(peer), sent, peer, handle, stream);
                    nccl.transfer(
                        Function.RECEIVE, incoming(peer), own.end(), peer, handle, stream);
                  }
                }));
    gradients.use(
        () -> {
          for (Run run : own.runs()) {
            Span target = run.inPiece(reduction.sums().apply(run.tensor()));
            sum.run(
                run.inBucket(incoming(0)),
                target,
                reduction.accumulates().test(run.tensor()),
                stream);
          }
        });
  }

  private void inRounds(BucketPlan plan, int first, long stream, IntConsumer round) {
    communicator.watched(stream, () -> IntStream.range(first, plan.rounds()).forEach(round));
  }

  /** Calls a function whose last arguments are the communicator and the stream. */
  private void call(Function function, long stream, Object... first) {
    communicator.call(
        handle ->
            nccl.call(
                function, Stream.concat(Stream.of(first), Stream.of(handle, stream)).toArray()));
  }

  private MemorySegment outgoing(int peer) {
    return Internals.span(buckets).memory().asSlice(peer * bucketBytes, bucketBytes);
  }

  private MemorySegment incoming(int peer) {
    return outgoing(workers + peer);
  }
}
