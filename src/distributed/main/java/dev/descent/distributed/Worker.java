package dev.descent.distributed;

import dev.descent.Device;
import dev.descent.Optimizer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.OptionalInt;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * One of the processes that train a model together, connected to all the others.
 *
 * <pre>{@code
 * try (Worker worker = Worker.fromEnvironment().join();
 *     Device device = worker.openDevice();
 *     Optimizer optimizer = worker.shard(Optimizer.builder(device).add(rule, parameters))) {
 *   ...
 * }
 * }</pre>
 *
 * <p>A <em>collective</em> call must be made by every worker, in the same order. The connections
 * are neither authenticated nor encrypted, so they belong on a trusted network.
 */
public final class Worker implements AutoCloseable {
  static {
    JavaCppLimit.lift();
  }

  private final RollCall rollCall;
  private final OptionalInt gpu;
  private final List<ShardedOptimizer> optimizers = new ArrayList<>();
  private int built;

  private Worker(RollCall rollCall, OptionalInt gpu) {
    this.rollCall = rollCall;
    this.gpu = gpu;
  }

  /** Starts the settings of worker {@code rank}, counting from 0, of {@code worldSize}. */
  public static Builder builder(int rank, int worldSize) {
    return new Builder(rank, worldSize);
  }

  /**
   * Starts the settings from {@code RANK} and {@code WORLD_SIZE}, and from {@code MASTER_ADDR},
   * {@code MASTER_PORT} and {@code LOCAL_RANK} (the GPU) where they are set.
   *
   * @throws IllegalArgumentException if a variable is missing or makes no sense
   */
  public static Builder fromEnvironment() {
    return new Environment(System.getenv()).builder();
  }

  /** Returns this worker's number, counting from 0. */
  public int rank() {
    return rollCall.seat().rank();
  }

  /** Returns the number of workers. */
  public int worldSize() {
    return rollCall.seat().worldSize();
  }

  /** Returns the ordinal of the CUDA device that this worker was given, if any. */
  public OptionalInt gpu() {
    return gpu;
  }

  /** Opens this worker's GPU, or the CPU if it was given none. The caller closes it. */
  public Device openDevice() {
    return gpu.isPresent() ? Device.cuda(gpu.getAsInt()) : Device.cpu();
  }

  /**
   * Builds an optimizer whose state is split among the workers, and gives all of them worker 0's
   * weights. Buckets are 2 MiB on the CPU and 16 MiB on CUDA. Collective.
   *
   * @throws IllegalArgumentException if the workers' parameters or settings differ, or a parameter
   *     is sparse
   */
  public ShardedOptimizer shard(Optimizer.Builder builder) {
    return open(builder, null);
  }

  /**
   * As {@link #shard(Optimizer.Builder)}, with buckets of another size.
   *
   * @param bucketBytes the most that travels to one worker at a time, from 256 to 2³⁰. Each of N
   *     workers holds at most N buckets on CUDA, and 4(N − 1) on the CPU
   */
  public ShardedOptimizer shard(Optimizer.Builder builder, long bucketBytes) {
    return open(builder, bucketBytes);
  }

  /**
   * Returns the {@link ShardedOptimizer#stateBytes} that {@link #shard(Optimizer.Builder)} would
   * give on this worker. It allocates nothing, and is not collective.
   */
  public long stateBytes(Optimizer.Builder builder) {
    return Traffic.plannedBytes(Charter.of(builder.spec(), null), rollCall.seat());
  }

  /**
   * Returns the sum of the workers' values, such as losses, with the same bits on each. Collective.
   */
  public double sum(double value) {
    synchronized (rollCall) {
      return rollCall.sum("sum", value)[0];
    }
  }

  /** Closes this worker's optimizers and its connections. A second call does nothing. */
  @Override
  public void close() {
    synchronized (rollCall) {
      try (rollCall) {
        closeFrom(0);
      }
    }
  }

  /** Closes each optimizer, whatever the others throw. */
  private void closeFrom(int index) {
    if (index < optimizers.size()) {
      try (ShardedOptimizer _ = optimizers.get(index)) {
        closeFrom(index + 1);
      }
    }
  }

  private ShardedOptimizer open(Optimizer.Builder builder, @Nullable Long bucketBytes) {
    synchronized (rollCall) {
      Charter charter = Charter.agree(rollCall, builder, bucketBytes);
      ShardedOptimizer optimizer = ShardedOptimizer.open(rollCall, charter, built++);
      optimizers.removeIf(ShardedOptimizer::isClosed);
      optimizers.add(optimizer);
      return optimizer;
    }
  }

  /** Collects where the workers meet and how long they wait for each other. */
  public static final class Builder {
    /** The port where workers meet unless they are told another. It is also PyTorch's. */
    public static final int DEFAULT_PORT = 29500;

    /** How long a worker waits for another unless it is told otherwise. */
    public static final Duration DEFAULT_TIMEOUT = Duration.ofMinutes(10);

    private static final int MAX_WORKERS = 4096;

    private Seat seat;
    private InetSocketAddress meetingPoint =
        new InetSocketAddress(InetAddress.getLoopbackAddress(), DEFAULT_PORT);
    private OptionalInt gpu = OptionalInt.empty();
    private @Nullable String launcherAttempt;

    private Builder(int rank, int worldSize) {
      if (worldSize < 1 || worldSize > MAX_WORKERS) {
        throw new IllegalArgumentException(
            "The world size is %d; it must be from 1 to %d".formatted(worldSize, MAX_WORKERS));
      }
      if (rank < 0 || rank >= worldSize) {
        throw new IllegalArgumentException(
            "The rank is %d; it must be from 0 to %d".formatted(rank, worldSize - 1));
      }
      seat = new Seat(rank, worldSize, DEFAULT_TIMEOUT);
    }

    /**
     * Sets an address of worker 0's host, where it waits for the others. Each worker then listens
     * on the interface that leads there, and on no other. The default is loopback.
     */
    public Builder meetAt(InetSocketAddress address) {
      if (address.isUnresolved()) {
        throw new IllegalArgumentException(
            "The host '" + address.getHostString() + "', where the workers meet, is unknown");
      }
      if (address.getAddress().isAnyLocalAddress()) {
        throw new IllegalArgumentException(
            "The workers cannot meet at %s, which means every interface; name one of worker 0's addresses"
                .formatted(address.getHostString()));
      }
      meetingPoint = address;
      return this;
    }

    /**
     * Sets how long this worker waits for another before it fails, from 1 ms to 7 days. It must
     * exceed the longest time by which one may lag, as when only worker 0 evaluates.
     */
    public Builder timeout(Duration timeout) {
      if (timeout.compareTo(Duration.ofMillis(1)) < 0
          || timeout.compareTo(Duration.ofDays(7)) > 0) {
        throw new IllegalArgumentException(
            "The time-out is " + timeout + "; it must be from 1 ms to 7 days");
      }
      seat = new Seat(seat.rank(), seat.worldSize(), timeout);
      return this;
    }

    /** Sets the CUDA device that {@link Worker#openDevice} opens. */
    public Builder gpu(int ordinal) {
      if (ordinal < 0) {
        throw new IllegalArgumentException("The GPU is " + ordinal + "; it must be at least 0");
      }
      gpu = OptionalInt.of(ordinal);
      return this;
    }

    /**
     * Waits for all the workers and connects to them. A lone worker opens no socket.
     *
     * @throws WorkerException if one does not come within the time-out
     */
    public Worker join() {
      if (meetingPoint.getPort() == 0 && seat.worldSize() > 1) {
        throw new IllegalArgumentException(
            "The workers cannot meet at port 0, since the others would not know worker 0's choice");
      }
      return join(UnaryOperator.identity());
    }

    /**
     * As {@link #join()}, for a launcher that can pass an address among its workers. Worker 0 may
     * then have port 0, and takes any that is free.
     *
     * @param exchange is given this worker's idea of the meeting point, and returns worker 0's
     */
    public Worker join(UnaryOperator<InetSocketAddress> exchange) {
      Objects.requireNonNull(exchange, "exchange");
      RollCall rollCall =
          seat.worldSize() == 1
              ? new RollCall(Gloo.alone(seat))
              : Meeting.attend(seat, meetingPoint, launcherAttempt, exchange);
      return new Worker(rollCall, gpu);
    }

    /** Says that the launcher already serves a store at the meeting point. */
    Builder inLaunchersStore(String attempt) {
      launcherAttempt = attempt;
      return this;
    }
  }
}
