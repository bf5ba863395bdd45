package dev.descent.distributed;

import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.OptimizerSpec;
import dev.descent.adapter.WorkerGroup;
import dev.descent.distributed.internal.rendezvous.Rendezvous;
import dev.descent.distributed.internal.rendezvous.RendezvousConfig;
import dev.descent.distributed.internal.rendezvous.RendezvousException;
import dev.descent.distributed.internal.sharding.GradientExchange;
import dev.descent.distributed.internal.sharding.OverlapOwner;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.distributed.internal.transport.RankInfo;
import dev.descent.distributed.internal.transport.TcpTransport;
import dev.descent.distributed.transport.Transport;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.OptionalInt;
import java.util.function.Supplier;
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
 * <p>An adapter's builder takes it too, as {@code builder.shard(worker)}. A <em>collective</em>
 * call must be made by every worker, in the same order. Nothing is encrypted, so the connections
 * belong on a trusted network.
 */
public final class Worker implements WorkerGroup, AutoCloseable {
  private final ProcessGroup group;
  private final OverlapOwner overlapOwner;
  private final OptionalInt gpu;
  private final int threads;
  private final List<ShardedOptimizer> optimizers = new ArrayList<>();
  private int built;

  /** Collective. */
  private Worker(ProcessGroup group, OptionalInt gpu) {
    this.group = group;
    this.gpu = gpu;
    overlapOwner = new OverlapOwner(group);
    threads = CpuShare.threads(group.control());
  }

  /** Starts the settings of worker {@code rank}, counting from 0, of {@code worldSize}. */
  public static Builder builder(int rank, int worldSize) {
    return new Builder(rank, worldSize);
  }

  /**
   * Starts the settings from {@code RANK} and {@code WORLD_SIZE}, and from {@code MASTER_ADDR},
   * {@code MASTER_PORT}, {@code LOCAL_RANK} (the GPU) and {@code DESCENT_SECRET} where they are
   * set.
   *
   * @throws IllegalArgumentException if a variable is missing or makes no sense
   */
  public static Builder fromEnvironment() {
    return new Environment(System.getenv(), Device::cudaCount).builder();
  }

  /** Returns this worker's number, counting from 0. */
  public int rank() {
    return group.rank();
  }

  /** Returns the number of workers. */
  @Override
  public int worldSize() {
    return group.worldSize();
  }

  /** Returns the ordinal of the CUDA device that this worker was given, if any. */
  public OptionalInt gpu() {
    return gpu;
  }

  /**
   * Returns this worker's share of the processors, which it splits with the other workers that may
   * run on the same ones. Give a framework as many threads.
   */
  public int threads() {
    return threads;
  }

  /** Opens this worker's GPU, or else the CPU with {@link #threads}. The caller closes it. */
  public Device openDevice() {
    return gpu.isPresent() ? Device.cuda(gpu.getAsInt()) : Device.cpu(threads);
  }

  /**
   * Builds an optimizer whose state is split among the workers, and gives all of them worker 0's
   * weights. Buckets are 2 MiB on the CPU and 8 MiB on CUDA. Collective.
   *
   * @throws IllegalArgumentException if the workers' parameters or settings differ, or a parameter
   *     is sparse
   */
  public ShardedOptimizer shard(Optimizer.Builder builder) {
    return open(builder::spec, null);
  }

  @Override
  public ShardedOptimizer shard(OptimizerSpec spec) {
    return open(() -> spec, null);
  }

  /**
   * As {@link #shard(Optimizer.Builder)}, with buckets of another size.
   *
   * @param bucketBytes the most that travels to one worker at a time, from 256 to 2³⁰. Each of N
   *     workers holds 2N buckets on CUDA, and 4(N − 1) on the CPU
   */
  public ShardedOptimizer shard(Optimizer.Builder builder, long bucketBytes) {
    return open(builder::spec, bucketBytes);
  }

  /**
   * Returns the {@link ShardedOptimizer#stateBytes} that {@link #shard(Optimizer.Builder)} would
   * give on this worker. It allocates nothing, and is not collective.
   */
  public long stateBytes(Optimizer.Builder builder) {
    return stateBytes(builder.spec());
  }

  @Override
  public long stateBytes(OptimizerSpec spec) {
    return GradientExchange.plannedBytes(spec, group.info());
  }

  /**
   * Returns the sum of the workers' values, such as losses, with the same bits on each. Collective.
   */
  @Override
  public double sum(double value) {
    synchronized (group) {
      return group.control().sum("sum", value)[0];
    }
  }

  /** Closes this worker's optimizers and its connections. A second call does nothing. */
  @Override
  public void close() {
    synchronized (group) {
      try (group) {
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

  ShardedOptimizer open(Supplier<OptimizerSpec> spec, @Nullable Long bucketBytes) {
    synchronized (group) {
      ShardedOptimizer optimizer =
          ShardedOptimizer.open(group, overlapOwner, spec, bucketBytes, built);
      built++;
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

    private RankInfo info;
    private InetSocketAddress master =
        new InetSocketAddress(InetAddress.getLoopbackAddress(), DEFAULT_PORT);
    private OptionalInt gpu = OptionalInt.empty();
    private String secret = "";
    private boolean torchStore;
    private boolean oneHost;

    private Builder(int rank, int worldSize) {
      if (worldSize < 1 || worldSize > MAX_WORKERS) {
        throw new IllegalArgumentException(
            "The world size is %d; it must be from 1 to %d".formatted(worldSize, MAX_WORKERS));
      }
      if (rank < 0 || rank >= worldSize) {
        throw new IllegalArgumentException(
            "The rank is %d; it must be from 0 to %d".formatted(rank, worldSize - 1));
      }
      info = new RankInfo(rank, worldSize, DEFAULT_TIMEOUT);
    }

    /**
     * Sets an address of worker 0's host, where it waits for the others. Each worker then listens
     * on the interface that leads there, until all have met. The default is loopback.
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
      master = address;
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
      info = new RankInfo(info.rank(), info.worldSize(), timeout);
      return this;
    }

    /**
     * Sets a secret that all workers of the job share, and prove to each other as they connect. It
     * is never sent. Take a long random one, since it can be guessed from recorded traffic.
     */
    public Builder secret(String secret) {
      if (secret.isEmpty()) {
        throw new IllegalArgumentException("The secret is empty");
      }
      this.secret = secret;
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
      if (master.getPort() == 0 && info.worldSize() > 1) {
        throw new IllegalArgumentException(
            "The workers cannot meet at port 0, since the others would not know worker 0's choice");
      }
      return join(UnaryOperator.identity());
    }

    /**
     * As {@link #join()}, for a launcher that can pass an address among its workers. Worker 0 may
     * then have port 0, and takes any that is free.
     *
     * @param exchange is given this worker's idea of where they meet, and returns worker 0's
     */
    public Worker join(UnaryOperator<InetSocketAddress> exchange) {
      Objects.requireNonNull(exchange, "exchange");
      if (info.worldSize() == 1) {
        return join(new TcpTransport());
      }
      RendezvousConfig config = new RendezvousConfig(master, secret, torchStore, oneHost);
      try {
        return join(Rendezvous.join(info, config, exchange));
      } catch (RendezvousException e) {
        throw new WorkerException(String.valueOf(e.getMessage()), e);
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        throw new WorkerException("Interrupted while waiting for the other workers", e);
      }
    }

    /**
     * Joins the others over a transport of the caller's own, such as MPI, which the worker then
     * closes. The address and the secret are not used. Collective.
     */
    public Worker join(Transport transport) {
      Objects.requireNonNull(transport, "transport");
      ProcessGroup group = new ProcessGroup(info, transport, WorkerException::new);
      try {
        return new Worker(group, gpu);
      } catch (RuntimeException | Error e) {
        group.close();
        throw e;
      }
    }

    /** Passes on what the launcher has said, as {@link RendezvousConfig} describes it. */
    Builder launchedWith(boolean torchStore, boolean oneHost) {
      this.torchStore = torchStore;
      this.oneHost = oneHost;
      return this;
    }
  }
}
