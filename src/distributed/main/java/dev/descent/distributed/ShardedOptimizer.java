package dev.descent.distributed;

import dev.descent.ForwardingControls;
import dev.descent.LoadOptions;
import dev.descent.LoadReport;
import dev.descent.ModelTensor;
import dev.descent.Optimizer;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.ParameterReport;
import dev.descent.SaveOptions;
import dev.descent.StepReport;
import dev.descent.Tensor;
import dev.descent.adapter.DataParallelOptimizer;
import dev.descent.distributed.internal.sharding.GradientExchange;
import dev.descent.distributed.internal.sharding.Member;
import dev.descent.distributed.internal.sharding.OverlapOwner;
import dev.descent.distributed.internal.sharding.PendingFaults;
import dev.descent.distributed.internal.sharding.RunAgreement;
import dev.descent.distributed.internal.sharding.ShardedCheckpoints;
import dev.descent.distributed.internal.sharding.ShardingConfig;
import dev.descent.distributed.internal.transport.ControlChannel;
import dev.descent.distributed.internal.transport.ProcessGroup;
import dev.descent.internal.checkpoint.ShardFolder;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.optimizer.Bindings;
import dev.descent.internal.optimizer.FusedOptimizer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.OptionalDouble;
import java.util.Set;
import java.util.function.DoubleConsumer;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.function.ToIntFunction;
import org.jspecify.annotations.Nullable;

/**
 * An optimizer of which each worker holds one shard of the state; {@link Worker#shard} builds it.
 * Every worker has all the weights and its own gradients. A step uses the mean of the workers'
 * gradients, in which an absent one counts as zero, and leaves the same weights on all.
 *
 * <p>{@code step}, {@code synchronize}, {@code add}, {@code save}, {@code saveState}, {@code load},
 * {@code loadMatching}, {@code loadWeights}, {@code saveWeights} and the swaps of the average are
 * collective: all workers call them in the same order, and they throw on all or on none. The other
 * methods are local, but a setter and {@code remove} must be given the same values on every worker:
 * the next step or save throws on all of them if their settings, counters or parameters differ.
 * Checkpoints are folders that all workers share.
 */
public final class ShardedOptimizer implements DataParallelOptimizer, ForwardingControls {
  private final ProcessGroup workers;
  private final ControlChannel control;
  private final ShardingConfig config;

  /** Tells this optimizer's calls from those of the worker's other ones. */
  private final String suffix;

  private final GradientExchange exchange;
  private final FusedOptimizer local;
  private final PendingFaults faults = new PendingFaults();
  private final ShardedCheckpoints checkpoints;
  private boolean closed;

  private ShardedOptimizer(
      ProcessGroup workers, OverlapOwner owner, ShardingConfig config, int number) {
    this.workers = workers;
    this.config = config;
    control = workers.control();
    suffix = number == 0 ? "" : " of optimizer " + number;
    exchange = new GradientExchange(workers, owner, config);
    local = exchange.shard().optimizer();
    checkpoints = new ShardedCheckpoints(workers, exchange);
  }

  /** Checks that all workers want the same optimizer, and builds it. */
  static ShardedOptimizer open(
      ProcessGroup workers,
      OverlapOwner owner,
      Supplier<OptimizerSpec> describe,
      @Nullable Long bucketBytes,
      int number) {
    ControlChannel control = workers.control();
    OptimizerSpec spec = control.make("shard", describe, _ -> {});
    ShardingConfig config =
        control.make("shard", () -> ShardingConfig.of(spec, bucketBytes), _ -> {});
    List<Member> members = Member.of(spec);
    RunAgreement.requireSameArguments(control, "shard", config::phrases);
    RunAgreement.requireSameArguments(control, "shard", () -> config.phrases(members));
    ShardedOptimizer optimizer = new ShardedOptimizer(workers, owner, config, number);
    try {
      optimizer.exchange.add(members);
      return optimizer;
    } catch (RuntimeException e) {
      try (optimizer) {
        throw e;
      }
    }
  }

  /** Returns whether a save to this folder has ever been completed, so that a run can resume. */
  public static boolean hasCheckpoint(Path folder) {
    return new ShardFolder(folder).isComplete();
  }

  /** Does {@code optimizer.load(folder)}, which takes a folder whether or not it is sharded. */
  public static Map<String, String> loadInto(Optimizer optimizer, Path folder) {
    return optimizer.load(folder);
  }

  /**
   * Takes one step together with the other workers. It waits until their hosts have called it too.
   * On CUDA it never waits for a device.
   *
   * @throws WorkerException if another worker has failed, died or fallen silent
   */
  @Override
  public void step(long stream) {
    var _ = tryStep(stream, () -> OptionalDouble.of(0), _ -> {});
  }

  @Override
  public boolean tryStep(
      long stream, Supplier<OptionalDouble> prepare, DoubleConsumer beforeUpdate) {
    Supplier<OptionalDouble> checked =
        () -> {
          checkTraining("step");
          return prepare.get();
        };
    synchronized (workers) {
      return exchange.step("step" + suffix, checked, beforeUpdate, faults, stream);
    }
  }

  /** Makes a call that is not collective on this worker's shard. */
  @Override
  public <T> T forward(Call<T> call) {
    return locally(() -> call.on(local));
  }

  /** As {@link #gradientReady(String, long)}, on the CPU or on CUDA's legacy default stream. */
  public void gradientReady(String name) {
    gradientReady(name, 0);
  }

  @Override
  public void gradientReady(String name, long stream) {
    runLocally(() -> exchange.overlap().gradientReady(tensors().indexOf(name), stream));
  }

  @Override
  public void setOverlap(boolean enabled) {
    runLocally(() -> exchange.overlap().setEnabled(enabled));
  }

  @Override
  public void cancelReadyGradients() {
    runLocally(exchange.overlap()::noteChanges);
  }

  @Override
  public Set<String> sendGradients(Map<String, Tensor> gradients, long stream) {
    return locally(() -> exchange.sent().send("sendGradients" + suffix, gradients, stream));
  }

  @Override
  public long sendBytes() {
    return config.bucketBytes() * workers.worldSize();
  }

  @Override
  public void discardSentGradients(Predicate<String> names) {
    runLocally(() -> exchange.sent().discard(names));
  }

  @Override
  public boolean tryBarrier(String call) {
    return locally(() -> !control.tryGather(call + suffix, new byte[0]).isEmpty());
  }

  @Override
  public void broadcast(List<Tensor> tensors) {
    synchronized (workers) {
      RunAgreement.requireSameArguments(
          control,
          "broadcast" + suffix,
          () -> {
            checkOpen();
            return tensors.stream().map(this::describeWritable).toList();
          });
      exchange.broadcast(tensors);
    }
  }

  @Override
  public Set<String> union(String call, Supplier<Set<String>> work) {
    synchronized (workers) {
      return control.union("the start of " + call + suffix, work);
    }
  }

  @Override
  public List<List<String>> savedBatches(Path checkpoint) {
    synchronized (workers) {
      return checkpoints.savedParameters(checkpoint);
    }
  }

  /** Returns what the latest step did, which is the same on every worker. Throws no fault. */
  @Override
  public StepReport report() {
    return locally(
        () -> {
          settle();
          return local.report();
        });
  }

  /** Returns the norms of whole parameters, which are the same on every worker. Throws no fault. */
  @Override
  public List<ParameterReport> parameterReports() {
    return locally(
        () -> {
          settle();
          return local.parameterReports();
        });
  }

  @Override
  public void synchronize() {
    synchronized (workers) {
      faults.share(control, "synchronize" + suffix, this::settle);
    }
  }

  @Override
  public void setGradient(String name, @Nullable Tensor gradient) {
    synchronized (workers) {
      checkOpen();
      Bindings tensors = tensors();
      int index = tensors.indexOf(name);
      if (!Objects.equals(tensors.get(index).gradient(), gradient)) {
        tensors.set(index, tensors.withGradient(index, gradient, null));
        exchange.overlap().noteChange(index);
      }
    }
  }

  /** Always throws, since no parameter of a sharded optimizer is sparse. */
  @Override
  public void setGradient(String name, Tensor rows, Tensor values) {
    throw ShardingConfig.refuseSparse(name);
  }

  /**
   * Shards more parameters, and gives all workers worker 0's weights of them. The others' state
   * stays where it is. Collective.
   */
  @Override
  public void add(List<Parameter> parameters, ToIntFunction<Parameter> groupOf) {
    synchronized (workers) {
      List<Member> members = new ArrayList<>();
      RunAgreement.requireSameArguments(
          control,
          "add" + suffix,
          () -> {
            checkTraining("add");
            parameters.forEach(one -> members.add(new Member(one, groupOf.applyAsInt(one))));
            config.check(members);
            return config.phrases(members);
          });
      exchange.add(members);
    }
  }

  @Override
  public void replace(List<Parameter> parameters) {
    runLocally(() -> exchange.replace(parameters));
  }

  @Override
  public void remove(List<String> names) {
    runLocally(() -> exchange.remove(names));
  }

  @Override
  public void publishLearningRates(long stream) {
    local.publishLearningRates(stream);
  }

  @Override
  public Tensor lossScale() {
    return local.lossScale();
  }

  @Override
  public List<Parameter> parameters() {
    return locally(() -> tensors().all());
  }

  /** Returns views of this worker's piece of a parameter's state, which may be empty. */
  @Override
  public Map<String, Tensor> state(String name) {
    return local.state(name);
  }

  /** Returns the index, in the whole weight, of the first element that {@link #state} covers. */
  public long firstElement(String name) {
    return locally(() -> exchange.shard().firstElement(tensors().indexOf(name)));
  }

  /** Returns all the bytes that this worker holds, {@link #exchangeBytes} included. */
  @Override
  public long stateBytes() {
    return locally(() -> local.stateBytes() + exchange.bytes());
  }

  /**
   * Returns what sharding adds on this worker: its fp32 shard of the gradients, and the buckets.
   */
  public long exchangeBytes() {
    return locally(exchange::bytes);
  }

  @Override
  public void swapInAverage() {
    synchronized (workers) {
      control.run("swapInAverage" + suffix, this::checkWeights);
      exchange.agreement().requireSameRun("swapInAverage");
      control.make(
          "swapInAverage",
          () -> {
            local.swapInAverage();
            return local;
          },
          Optimizer::swapOutAverage);
      exchange.shareWeights(() -> {});
    }
  }

  @Override
  public void swapOutAverage() {
    synchronized (workers) {
      control.run(
          "swapOutAverage" + suffix,
          () -> {
            checkWeights();
            if (!local.isAverageSwappedIn()) {
              throw new IllegalStateException("The average is not swapped in");
            }
          });
      exchange.shareWeights(local::swapOutAverage);
    }
  }

  /**
   * Saves each worker's shard in a folder, which is made if it is missing. The checkpoint that was
   * there stays whole until every shard is on the disk.
   *
   * @param metadata worker 0's is what {@link #load} returns
   */
  @Override
  public void save(Path folder, Map<String, String> metadata) {
    save("save", folder, true, metadata);
  }

  @Override
  public void saveState(Path folder, Map<String, String> metadata) {
    save("saveState", folder, false, metadata);
  }

  /** Continues from a folder that any number of workers saved, or from one optimizer's file. */
  @Override
  public Map<String, String> load(Path path) {
    return load("load", () -> checkpoints.load(path, false)).metadata();
  }

  @Override
  public LoadReport loadMatching(Path path) {
    return load("loadMatching", () -> checkpoints.load(path, true));
  }

  /** Each worker reads the path, so all must see the same files there. */
  @Override
  public LoadReport loadWeights(Path path, LoadOptions options) {
    return load("loadWeights", () -> checkpoints.loadWeights(path, options));
  }

  /** Worker 0 writes the folder, with its own buffers. */
  @Override
  public void saveWeights(Path folder, SaveOptions options) {
    synchronized (workers) {
      prepare("saveWeights");
      exchange.agreement().requireSameRun("saveWeights");
      checkpoints.saveWeights(folder, options);
      faults.share(control, "saveWeights");
    }
  }

  @Override
  public void setModelTensors(List<ModelTensor> tensors) {
    local.setModelTensors(tensors, workers.rank());
  }

  /**
   * Frees this worker's shard, and throws its faults not yet reported. It is collective only while
   * the average is swapped in. On CUDA, {@link #synchronize} first for all to see the last faults.
   */
  @Override
  public void close() {
    synchronized (workers) {
      if (closed) {
        return;
      }
      try {
        if (local.isAverageSwappedIn() && workers.failure() == null) {
          swapOutAverage();
        }
      } finally {
        closed = true;
        faults.absorb(exchange::close);
      }
      exchange.check();
      faults.raiseOwn();
    }
  }

  /** Describes this worker's shard. */
  @Override
  public String toString() {
    return "Worker %s of %s: %s".formatted(workers.rank(), workers.worldSize(), local);
  }

  boolean isClosed() {
    return closed;
  }

  private Bindings tensors() {
    return exchange.shard().tensors();
  }

  private String describeWritable(Tensor tensor) {
    if (!tensor.device().equals(config.spec().device())
        || DeviceTensor.spanOf(tensor).memory().isReadOnly()) {
      throw new IllegalArgumentException(
          "Cannot broadcast " + tensor + ": it must be writable, and on the optimizer's Device");
    }
    return "a tensor of " + tensor.type() + Arrays.toString(tensor.shape());
  }

  private void runLocally(Runnable call) {
    synchronized (workers) {
      checkOpen();
      call.run();
    }
  }

  private void save(String call, Path folder, boolean withWeights, Map<String, String> metadata) {
    synchronized (workers) {
      prepare(call);
      checkpoints.save(folder, withWeights, metadata);
      faults.share(control, call);
    }
  }

  private LoadReport load(String call, Supplier<LoadReport> load) {
    synchronized (workers) {
      prepare(call);
      exchange.agreement().requireSameLayout(call); // The load replaces counters that differ.
      LoadReport report = load.get();
      faults.share(control, call);
      return report;
    }
  }

  private void prepare(String call) {
    control.run(
        call + suffix,
        () -> {
          checkTraining(call);
          checkWeights();
        });
  }

  private <T> T locally(Supplier<T> call) {
    synchronized (workers) {
      checkOpen();
      return call.get();
    }
  }

  /** Waits for the device, and throws if what it has done cannot be trusted. */
  private void settle() {
    checkOpen();
    faults.absorb(local::synchronize);
    exchange.check();
  }

  private void checkWeights() {
    settle();
    tensors().checkWeights();
  }

  private void checkTraining(String call) {
    checkOpen();
    if (local.isAverageSwappedIn()) {
      throw new IllegalStateException(
          call + " cannot run while the average is swapped in; call swapOutAverage first");
    }
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException("The optimizer is closed");
    }
  }
}
