package dev.descent.distributed.internal.nccl;

import static java.nio.charset.StandardCharsets.UTF_8;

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
import dev.descent.distributed.internal.nccl.RunMover.Move;
import dev.descent.distributed.internal.transport.ControlChannel;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.CudaEvent;
import dev.descent.internal.cuda.CudaStream;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.IntConsumer;
import java.util.function.IntFunction;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Collectives on CUDA. Each round takes one launch to pack its buckets, one of NCCL's, and one to
 * sum or unpack them.
 *
 * <p>A reduce-scatter is a group of sends and receives, and then a sum of our own in the order of
 * the ranks. Only where that would send more bytes between hosts is it NCCL's own, in fp32. That
 * adds in an order that depends on the workers and on an element's place in its bucket.
 */
public final class NcclCollectives implements Collectives {
  private final ProcessGroup group;
  private final CudaBackend cuda;
  private final int rank;
  private final int workers;
  private final long bucketBytes;
  private final Nccl nccl;
  private final RunMover mover;
  private final Nodes nodes;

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
    cuda = (CudaBackend) BackendDevice.backendOf(device);
    rank = group.rank();
    workers = group.worldSize();
    if (group.isLoopback()) {
      Nccl.confineToLoopback();
    }
    ControlChannel control = group.control();
    nccl = control.make("shard", () -> new Nccl(cuda, group::error), _ -> {});
    mover = control.make("shard", () -> new RunMover(cuda), _ -> {});
    List<byte[]> hosts = control.gather("shard", () -> Nccl.hostId().getBytes(UTF_8));
    nodes = new Nodes(hosts.stream().map(host -> new String(host, UTF_8)).toList());
    byte[] id = control.askFirst("shard", nccl::uniqueId);
    long bytes = bucketCount(workers) * bucketBytes;
    buckets = control.make("shard", () -> device.allocate(DType.U8, bytes), Tensor::close);
    try {
      earlyStream = cuda.newStream();
      earlyEnd = cuda.newEvent();
      communicator = new Communicator(nccl, group, cuda, id);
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
          long bytes = longest(bucketsOf(plan, round));
          MemorySegment own = part(rank, bytes);
          mover.move(packing(plan.bucket(round, rank), tensors, own), stream);
          call(Function.ALL_GATHER, stream, own.address(), buckets.address(), bytes, Nccl.UINT8);
          List<Move> moves = new ArrayList<>();
          for (int owner : group.info().peers()) {
            moves.addAll(unpacking(plan.bucket(round, owner), part(owner, bytes), tensors));
          }
          mover.move(moves, stream);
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
            mover.move(packing(bucket, tensors, memory), stream);
          }
          long address = memory.address();
          call(Function.BROADCAST, stream, address, address, bucket.end(), Nccl.UINT8, 0);
          if (rank != 0) {
            mover.move(unpacking(bucket, memory, tensors), stream);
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
  public void clear(List<Span> targets, long stream) {
    mover.move(targets.stream().map(target -> new Move(null, target)).toList(), stream);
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
    List<Bucket> byOwner = bucketsOf(reduction.plan(), round);
    if (nodes.canCombine()) {
      List<Bucket> widened = byOwner.stream().map(NcclCollectives::widened).toList();
      if (nodes.ringBytes(longest(widened)) < nodes.directBytes(o -> byOwner.get(o).end())) {
        reduceInRing(reduction, widened, stream);
        return;
      }
    }
    pack(reduction, byOwner, owner -> owner == rank ? incoming(rank) : outgoing(owner), stream);
    Bucket own = byOwner.get(rank);
    communicator.call(
        handle ->
            nccl.grouped(
                () -> {
                  for (int peer : group.info().peers()) {
                    long sent = byOwner.get(peer).end();
                    nccl.transfer(Function.SEND, outgoing(peer), sent, peer, handle, stream);
                    nccl.transfer(
                        Function.RECEIVE, incoming(peer), own.end(), peer, handle, stream);
                  }
                }));
    sum(reduction, own, incoming(0), workers, stream);
  }

  /** A widened bucket is at most twice as long, and this needs none to receive into. */
  private void reduceInRing(Reduction reduction, List<Bucket> widened, long stream) {
    long bytes = longest(widened);
    pack(reduction, widened, owner -> part(owner, bytes), stream);
    MemorySegment own = part(rank, bytes);
    long count = bytes / Float.BYTES;
    call(
        Function.REDUCE_SCATTER,
        stream,
        buckets.address(),
        own.address(),
        count,
        Nccl.FLOAT32,
        Nccl.SUM);
    sum(reduction, widened.get(rank), own, 1, stream);
  }

  private void pack(
      Reduction reduction, List<Bucket> byOwner, IntFunction<MemorySegment> memory, long stream) {
    TensorAccess gradients = reduction.gradients();
    gradients.use(
        () -> {
          List<Move> moves = new ArrayList<>();
          for (int owner = 0; owner < workers; owner++) {
            moves.addAll(packing(byOwner.get(owner), gradients, memory.apply(owner)));
          }
          mover.move(moves, stream);
        });
  }

  /** Adds up buckets that lie side by side, from the first, into this worker's sums. */
  private void sum(Reduction reduction, Bucket own, MemorySegment first, int terms, long stream) {
    reduction
        .gradients()
        .use(
            () -> {
              List<Move> moves = new ArrayList<>();
              for (Run run : own.runs()) {
                Span target = run.inPiece(reduction.sums().apply(run.tensor()));
                boolean adds = reduction.accumulates().test(run.tensor());
                moves.add(new Move(run.inBucket(first), target, adds));
              }
              mover.sum(moves, terms, bucketBytes, stream);
            });
  }

  /** A tensor that is absent gives zeros. */
  private static List<Move> packing(Bucket bucket, TensorAccess tensors, MemorySegment memory) {
    List<Move> moves = new ArrayList<>();
    for (Run run : bucket.runs()) {
      Span tensor = tensors.get(run.tensor());
      moves.add(new Move(tensor == null ? null : run.inTensor(tensor), run.inBucket(memory)));
    }
    return moves;
  }

  private static List<Move> unpacking(Bucket bucket, MemorySegment memory, TensorAccess tensors) {
    List<Move> moves = new ArrayList<>();
    for (Run run : bucket.runs()) {
      Span tensor = Objects.requireNonNull(tensors.get(run.tensor()));
      moves.add(new Move(run.inBucket(memory), run.inTensor(tensor)));
    }
    return moves;
  }

  /** Returns the same runs, laid out as fp32. */
  private static Bucket widened(Bucket bucket) {
    List<Run> runs = new ArrayList<>();
    for (Run run : bucket.runs()) {
      long offset = runs.isEmpty() ? 0 : BucketPlan.aligned(runs.getLast().end());
      runs.add(
          new Run(run.tensor(), run.first(), run.firstInPiece(), run.size(), DType.F32, offset));
    }
    return new Bucket(runs);
  }

  private List<Bucket> bucketsOf(BucketPlan plan, int round) {
    return IntStream.range(0, workers).mapToObj(owner -> plan.bucket(round, owner)).toList();
  }

  /** NCCL's collectives want equally long parts, side by side. This is their length in bytes. */
  private static long longest(List<Bucket> byOwner) {
    return BucketPlan.aligned(byOwner.stream().mapToLong(Bucket::end).max().orElseThrow());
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

  private MemorySegment part(int index, long bytes) {
    return DeviceTensor.spanOf(buckets).memory().asSlice(index * bytes, bytes);
  }

  private MemorySegment outgoing(int peer) {
    return part(peer, bucketBytes);
  }

  private MemorySegment incoming(int peer) {
    return outgoing(workers + peer);
  }
}
